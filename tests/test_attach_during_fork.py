"""Recordings that start or end at an awkward moment: in a vfork child, or beside a fork."""

import subprocess
from pathlib import Path

import pytest

from harness.commands import build, spent
from harness.live import Collector, Puppet
from harness.scenes import puppet_with, spent_in_spend

pytestmark = pytest.mark.privileged


def strace(processes, thread, *options):
    watcher = processes.start("strace", *options, "-p", thread, stderr=subprocess.PIPE)
    assert "attached" in watcher.stderr.readline()
    return watcher


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-fno-plt"], ["-fPIC", "-shared", "-DUNMARKED"]], ids=str)
def test_thread_counts_after_its_vfork_child_saw_the_attach(processes, flags):
    puppet = Puppet(processes, puppet_with("vforker.c", *flags))
    puppet.ask("start")
    with Collector(processes, puppet.pid, "--all-code"):
        for command in [("ask", 1), ("next",), ("ask", 100)]:
            puppet.ask(*command)
    assert spent_in_spend()["(all)"] >= 100
    for command in [("work", 1), ("ask", 1), ("work", 1), ("ask", 1)]:
        puppet.ask(*command)
    puppet.finish()


def test_thread_counts_again_after_its_vfork_child_saw_the_detach(processes):
    puppet = Puppet(processes, puppet_with("vforker.c"))
    puppet.ask("start-helper")
    with Collector(processes, puppet.pid, "--all-code"):
        puppet.ask("start")
        puppet.ask("work-in-helper", 1)
    for command in [("ask", 1), ("next",), ("work-in-helper", 1), ("ask", 1)]:
        puppet.ask(*command)
    with Collector(processes, puppet.pid, "--all-code"):
        puppet.ask("ask", 20)
    assert spent() == {"(all)": 20}
    puppet.finish()


def test_child_survives_a_fork_while_the_arena_is_given_back(processes):
    """The helper is the last to leave, and strace holds it up after each part that it unmaps."""
    puppet = Puppet(processes, puppet_with("forker.c"))
    puppet.ask("start-helper")
    puppet.ask("start-forker")
    with Collector(processes, puppet.pid):
        helper = puppet.ask("work-in-helper", 1)
    puppet.ask("await-forks", 2)
    strace(processes, helper, "--trace=munmap", "--inject=munmap:delay_exit=50000", "--output=calls")
    puppet.ask("work-in-helper", 1)
    puppet.ask("await-forks", 2)
    puppet.finish()


def test_new_threads_after_a_detach_do_not_look_for_ended_ones_again(processes):
    """The helper sleeps and keeps the arena, so each new thread asks whether it is the last to leave."""
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, puppet.pid):
        for _ in range(100):
            puppet.ask("work-in-new-thread", 1)
        puppet.ask("start-helper")
        puppet.ask("work-in-helper", 1)
    puppet.ask("work", 1)
    watcher = strace(processes, puppet.pid, "-f", "--trace=tgkill", "--output=calls")
    for _ in range(10):
        puppet.ask("work-in-new-thread", 1)
    puppet.finish()
    watcher.wait()
    assert Path("calls").read_text().count("tgkill(") <= 10
