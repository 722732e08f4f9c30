"""A program with hundreds of libraries passes no limit of the collector, however busy the machine is."""

import os
import shutil
import signal
import time

import pytest

from harness.commands import build, launcher, record, run, spent
from harness.live import Puppet, wait_until
from harness.scenes import assert_whole, plugin, puppet_with, so_far

pytestmark = pytest.mark.modules("annotated")


@pytest.mark.slow
def test_threads_get_room_while_the_libraries_are_opened_and_all_their_sets_are_read():
    threads, regions, libraries = 64, 220, 900
    library = plugin("first")
    for number in range(libraries):
        shutil.copy(library, f"copy{number}.so")
    record(build("many_regions.c"), threads, regions, libraries)
    assert_whole()
    assert {units for region, units in spent().items() if region.startswith("r")} == {3 * threads}


@pytest.mark.slow
def test_time_that_workers_wait_for_a_processor_costs_no_library(processes):
    first, second = plugin("first"), plugin("second")
    puppet = Puppet(processes, puppet_with("loader.c"), launcher())
    puppet.ask("work", 1)
    wait_until(lambda: "work" in so_far(), puppet.process)
    server = int(run("pgrep", "--oldest", "--pgroup", puppet.process.pid, "--exact", "dbmbpf-worker").stdout)
    os.kill(server, signal.SIGSTOP)
    puppet.ask("load", first)
    puppet.ask("call", 20)
    time.sleep(5.5)  # at least this long: more than a process may spend on opening files
    os.kill(server, signal.SIGCONT)
    puppet.ask("load", second)
    puppet.ask("call", 300)
    puppet.finish()
    assert (spent()["first"], spent()["second"]) == (20, 300)
    assert_whole()
