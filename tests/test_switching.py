"""Recordings that start or end at an awkward moment: in a vfork child, or beside a fork."""

import subprocess

import pytest

from harness.commands import spent
from harness.live import Collector, Puppet
from harness.scenes import puppet_with, spent_in_spend

pytestmark = pytest.mark.privileged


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
    slowly = ["--trace=munmap", "--inject=munmap:delay_exit=50000", "--output=/dev/null"]
    tracer = processes.start("strace", *slowly, "-p", helper, stderr=subprocess.PIPE)
    assert "attached" in tracer.stderr.readline()
    puppet.ask("work-in-helper", 1)
    puppet.ask("await-forks", 2)
    puppet.finish()
