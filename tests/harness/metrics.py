"""A client of `record --listen`."""

import re
import subprocess
import urllib.request

from harness.commands import launcher
from harness.live import Puppet, wait_until
from harness.scenes import puppet_with

NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, **options):
    with NO_PROXY.open(urllib.request.Request(url, **options), timeout=30) as response:
        return response.read().decode()


class Listener:
    """A puppet under a collector that listens on a port of the kernel's choice."""

    def __init__(self, processes, *options, program=None):
        prefix = launcher("--listen", "0", *options)
        self.puppet = Puppet(processes, program or puppet_with("names.c"), prefix, stderr=subprocess.PIPE)
        self.process = self.puppet.process
        self.address = re.search(r"http://(\S+)/metrics", self.process.stderr.readline())[1]
        self.url = f"http://{self.address}/metrics"
        self.last = {}

    def scrape(self):
        """Also checks that no counter has gone, or gone down."""
        lines = [line.rsplit(" ", 1) for line in get(self.url).splitlines() if not line.startswith("#")]
        samples = {name: float(value) for name, value in lines}
        assert len(samples) == len(lines)
        assert all(samples[name] >= value for name, value in self.last.items() if "_total" in name)
        self.last = samples
        return samples

    def await_entries(self, region, count):
        wait_until(lambda: self.scrape().get(series("entries", region), 0) >= count, self.process)
        assert self.last[series("entries", region)] == count


def series(name, region, program="program"):
    return f'dbmbpf_{name}_total{{program="{program}",region="{region}"}}'
