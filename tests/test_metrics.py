"""`record --listen`, as a client and as Prometheus see it, and the systemd unit."""

import contextlib
import json
import re
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness.commands import DBMBPF, ROOT, build, column, error_of, report, run, write
from harness.live import wait_until
from harness.metrics import Listener, get, series

ODD_NAME = '=1+1,<script>"\\\x1b[31m'
ODD_LABEL = '=1+1,<script>"\\\\x1b[31m'


def test_counters_hold_across_rotations_and_processes(processes):
    listener = Listener(processes, "--rotate", "0.1")
    entries = 0
    while len(list(Path().glob("dbmbpf.data.*Z"))) < 3:
        listener.puppet.ask("work", 2)
        listener.puppet.ask("work-in-child", 3)
        entries += 5
        listener.await_entries("work", entries)
    listener.puppet.finish()
    for name in ["instructions", "bytes"]:
        files = [*Path().glob("dbmbpf.data.*Z"), "dbmbpf.data"]
        assert listener.last[series(name, "work")] == sum(
            column(name, "region", file).get("work", 0) for file in files
        )
    assert not any(value for name, value in listener.last.items() if name.startswith("dbmbpf_losses"))


@pytest.mark.modules("annotated")
def test_read_and_written_bytes_include_copies_and_add_up(processes):
    source = """#include <dbmbpf.h>
        #include <stdio.h>
        #include <string.h>
        char from[3000], to[3000];
        int main(int one) {
            DBMBPF_BEGIN("copy");
            memcpy(to, from, one * 3000), memset(from, 1, one * 2000);
            DBMBPF_END("copy");
            while (fgets(to, 99, stdin)) puts("0"), fflush(stdout);
        }"""
    listener = Listener(processes, program=build(write("copy.c", source), "-O2", "-w"))
    listener.await_entries("copy", 1)
    (row,) = report("region")
    read, written, both = (
        listener.last[series(name, "copy")] for name in ("read_bytes", "written_bytes", "bytes")
    )
    assert (read, written) == (int(row["read_bytes"]) + 3000, int(row["written_bytes"]) + 5000)
    assert read + written == both == int(row["bytes"])


def test_labels_are_bounded_and_losses_are_served(processes):
    listener = Listener(processes)
    listener.puppet.ask("many", 5000)
    wait_until(
        lambda: listener.scrape().get('dbmbpf_losses_total{kind="names"}') == 5000 - 4096, listener.process
    )
    entries = {name: value for name, value in listener.last.items() if name.startswith("dbmbpf_entries")}
    assert len(entries) == 1001
    assert entries[series("entries", "(other)", "(other)")] > 0
    assert sum(entries.values()) == 5000


def test_the_server_only_reads_and_holds_nobody_up(processes):
    listener = Listener(processes, "--every", "10")
    host, port = listener.address.split(":")
    assert host == "127.0.0.1"
    assert not any("socket" in str(fd.readlink()) for fd in Path(f"/proc/{listener.puppet.pid}/fd").iterdir())
    assert "another address or port" in error_of(DBMBPF, "record", "--listen", port, "--", "true")
    for url, options, status in [
        (listener.url, {"data": b"x"}, 405),
        (f"{listener.url}/../dbmbpf.data", {}, 404),
    ]:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            get(url, **options)
        with refusal.value:
            assert refusal.value.code == status
    with socket.create_connection((host, int(port))) as stalled:
        stalled.sendall(b"GET /metrics HTTP/1.1\r\n")
        listener.puppet.ask("work-in-child", 1000)
        listener.await_entries("work", 1000)
        assert listener.last['dbmbpf_estimated{program="program",region="work"}'] == 1
        listener.puppet.finish()


@pytest.mark.parametrize(
    "address", ["", "http", "65536", "-1", "127.0.0.1", "127.0.0.1:", "::1:80", "[:80", "1:80"]
)
def test_a_bad_address_is_refused(address):
    assert "--listen takes" in error_of(DBMBPF, "record", f"--listen={address}", "--", "true")


@pytest.mark.slow
def test_prometheus_scrapes_it(processes):
    listener = Listener(processes)
    job = {
        "job_name": "dbmbpf",
        "scrape_interval": "200ms",
        "static_configs": [{"targets": [listener.address]}],
    }
    config = write("prometheus.yml", json.dumps({"scrape_configs": [job]}))
    with Path("log").open("w") as log:
        prometheus = processes.start(
            "prometheus",
            f"--config.file={config}",
            "--web.listen-address=127.0.0.1:0",
            "--storage.tsdb.path=data",
            stderr=log,
        )
    listener.puppet.ask("work", 25)
    listener.puppet.ask("scope", ODD_NAME)
    listener.await_entries("work", 25)
    run("promtool", "check", "metrics", input=get(listener.url, headers={"Accept": "text/plain"}))

    def entries():
        listening = re.search(r'"Listening on" address=(127.0.0.1:\d+)', Path("log").read_text())
        with contextlib.suppress(urllib.error.HTTPError):
            answer = listening and json.loads(
                get(f"http://{listening[1]}/api/v1/query?query=dbmbpf_entries_total")
            )
            return answer and {row["metric"]["region"]: row["value"][1] for row in answer["data"]["result"]}
        return None

    wait_until(lambda: len(entries() or {}) == 2, prometheus)
    assert entries() == {"work": "25", ODD_LABEL: "1"}


def test_the_unit_is_valid_and_its_options_are_known():
    text = (ROOT / "packaging/dbmbpf.service").read_text()
    unit = write("dbmbpf.service", text.replace("ExecStart=dbmbpf", f"ExecStart={DBMBPF}"))
    assert "dbmbpf" not in run("systemd-analyze", "verify", unit).stderr
    known = run(DBMBPF, "record", "--help").stdout.split()
    options = re.findall(r"--[a-z-]+", text)
    assert options
    assert set(options) <= {word.split("=")[0] for word in known}
