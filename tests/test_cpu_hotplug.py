"""Processors that come and go. That changes the whole machine, so these run in the VM.

Sleep takes processors offline in the same way, but the guest's 9p file system does not survive it.
"""

import os
from pathlib import Path

import pytest

from harness.commands import CLANG, DBMBPF, column, done_building, run
from harness.live import wait_until
from harness.scenes import notices, plugin, puppet_with, report_so_far

pytestmark = [pytest.mark.whole_system, pytest.mark.modules("annotated")]

SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")
FAULTS = 3000


@pytest.fixture
def second_cpu():
    """Sets it online or offline."""
    before = []

    def set_online(online):
        done_building()
        before.append(SECOND_CPU.read_text())
        SECOND_CPU.write_text(str(int(online)))

    yield set_online
    if before:
        SECOND_CPU.write_text(before[0])


def has_noticed():
    return "came online" in run(DBMBPF, "report", status=None).stdout


@pytest.mark.parametrize("change", ["comes-late", "goes-and-returns"])
def test_events_are_counted_on_a_processor_that_comes_online(recorded, second_cpu, change):
    program = puppet_with("faults.c")
    second_cpu(change != "comes-late")
    with recorded(program, "-e", "page-faults") as puppet:
        puppet.ask("work", 1)
        second_cpu(False)
        second_cpu(True)
        wait_until(has_noticed, recorded.collector)
        os.sched_setaffinity(puppet.pid, {1})
        puppet.ask("fault", FAULTS)
    assert FAULTS <= column("event_page_faults", "region")["faults"] < FAULTS + 100


def test_code_that_is_mapped_on_such_a_processor_is_noticed(recorded, second_cpu):
    """The collector learns of a plain library only from the kernel's mmap events, which are per processor."""
    program, library = puppet_with("loader.c"), plugin("inner", compilers=CLANG)
    second_cpu(False)
    with recorded(program, "--all-code") as puppet:
        puppet.ask("work", 1)
        second_cpu(True)
        wait_until(has_noticed, recorded.collector)
        os.sched_setaffinity(puppet.pid, {1})
        puppet.ask("load", library)
        puppet.repeat_until(lambda: "inner.so" in str(report_so_far("--by", "function")), "call", 5_000_000)
    assert "inner.so" in run(DBMBPF, "report", "--by", "function", "--format", "csv").stdout


def test_processor_that_only_goes_offline_loses_nothing(recorded, second_cpu):
    program = puppet_with("faults.c")
    second_cpu(True)
    with recorded(program, "-e", "page-faults") as puppet:
        puppet.ask("work", 1)
        second_cpu(False)
        puppet.ask("fault", FAULTS)
    assert column("event_page_faults", "region")["faults"] >= FAULTS
    assert not notices("loss")
