"""Ticks that come while the collector is behind."""

import os
import re
import select

import pytest

from harness.commands import all_rows, column, launcher, spent
from harness.live import Puppet, stopped, wait_until
from harness.scenes import assert_whole, notices, plugin, puppet_with, so_far

pytestmark = [pytest.mark.privileged, pytest.mark.modules("annotated")]

MAP_KEYS = 32768


def test_full_map_is_reported(recorded):
    """Each address is a key. The collector may be stopped with either of its two maps in use."""
    faults = MAP_KEYS + 10000
    with recorded(puppet_with("faults.c"), "-e", "page-faults") as puppet:
        puppet.ask("work", 2)
        with stopped(recorded.collector):
            puppet.ask("fault", faults)
    dropped = re.search(r"ticks dropped, because a BPF map was full: (\d+)", notices("loss"))
    assert dropped, notices()
    kept = column("event_page_faults", "region")["faults"]
    assert kept <= MAP_KEYS
    assert faults <= kept + int(dropped[1])
    assert spent()["work"] == 20
    assert_whole()


def test_ticks_in_a_library_that_the_collector_hears_of_after_the_exit(processes):
    program, library = puppet_with("loader.c"), plugin("inner")
    puppet = Puppet(processes, program, launcher())
    puppet.ask("work", 1)
    wait_until(lambda: "work" in so_far(), puppet.process)
    with stopped(puppet.process):
        puppet.ask("load", library)
        end = puppet.cpu_seconds() + 0.3  # about 30 ticks
        puppet.repeat_until(lambda: puppet.cpu_seconds() >= end, "call", 5_000_000)
        ended = os.pidfd_open(puppet.pid)
        puppet.process.stdin.close()
        select.select([ended], [], [])
        os.close(ended)
    assert puppet.process.wait() == 0
    ticks = {}
    for row in all_rows("function"):
        ticks[row["basis"]] = ticks.get(row["basis"], 0) + float(row["ticks"] or 0)
        assert "anonymous" not in row["module"]
    assert ticks["counted"] > 0
