"""An attach brings a running thread into the twins from any loop or recursion that makes calls.

A loop that only computes has no check, so a thread that is in one is not reached, and the counts are inexact.
"""

import subprocess
from pathlib import Path

import pytest

from harness.commands import build, column, document, record, write
from harness.live import Collector, Puppet, wait_until
from harness.scenes import assert_whole, in_vm, notices, puppet_with

pytestmark = [pytest.mark.privileged, pytest.mark.modules("annotated")]


def let_it_get_ticks(puppet):
    """The collector finds a thread that was not reached by its ticks, of which this CPU time has about 20."""
    end = puppet.cpu_seconds() + 0.2
    wait_until(lambda: puppet.cpu_seconds() >= end, puppet.process)


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-Os"], ["-O3", "-fPIC", "-shared"]], ids=str)
@pytest.mark.parametrize("kind", ["rare", "interpreter", "recursion", "two-files"])
def test_thread_joins_and_leaves_in_a_cycle_that_calls(processes, kind, flags):
    other_half = "long descend_here(long); long descend_there(long n) { return descend_here(n - 1) * 3; }"
    program = puppet_with("cycles.c", write("there.c", other_half), *flags)
    puppet = Puppet(processes, program, module=program.with_suffix(".so") if "-shared" in flags else None)
    puppet.ask("start", kind)
    with Collector(processes, puppet.pid, "--all-code"):
        wait_until(lambda: puppet.is_counting("place"), puppet.process)
    wait_until(lambda: not puppet.is_counting("place"), puppet.process)
    assert not notices("loss")


@pytest.mark.parametrize("options", [in_vm([]), ["--mode", "sampled"], ["--every", "2"]], ids=str)
def test_thread_that_is_not_reached_is_reported(processes, options):
    puppet = Puppet(processes, puppet_with("cycles.c"))
    puppet.ask("start", "compute")
    with Collector(processes, puppet.pid, *options):
        puppet.ask("work", 1)
        let_it_get_ticks(puppet)
    assert "loop" in notices("loss")
    assert not any(row["counted_exactly"] for row in document("report")["rows"])


@pytest.mark.parametrize("is_armed_late", [False, True])
def test_thread_that_is_not_reached_outside_regions_costs_nothing(processes, is_armed_late):
    puppet = Puppet(processes, puppet_with("cycles.c", "-DUNMARKED_LOOP"))
    puppet.ask("start", "compute")
    with Collector(processes, puppet.pid):
        if is_armed_late:
            end = puppet.cpu_seconds() + 2.5  # the store takes a snapshot every second
            wait_until(lambda: puppet.cpu_seconds() >= end, puppet.process)
        puppet.ask("work", 1)
        let_it_get_ticks(puppet)
    assert_whole()


WAITS = {
    "known": "read(0, &letter, 1)",
    "unknown": "getc_unlocked(stdin)",
}


@pytest.mark.parametrize("wait", WAITS)
def test_loop_after_a_wait_is_counted(processes, wait):
    """The attach comes while main() waits, and its loop only computes."""
    source = f"""#include <stdio.h>
        #include <unistd.h>
        double cells[4096];
        int main(void) {{
            char letter;
            write(1, "\\n", 1);
            {WAITS[wait]};
            for (int i = 0; i < 4096; i++) cells[i] = 1;
        }}"""
    program = build(write("waits.c", source))
    record(program, input="x")
    launched = column("written_bytes", "function")["main"]
    process = processes.start(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    wait_until(lambda: Path(f"/proc/{process.pid}/syscall").read_text().startswith("0 "), process)
    collector = Collector(processes, process.pid)
    process.communicate("x")
    assert collector.process.wait() == 0
    assert 8 * 4096 <= column("written_bytes", "function")["main"] <= launched
