"""A translated program starts threads, children and programs as it would without dbmbpf."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import machine
from harness.commands import ALL_MODULES, document, launcher
from harness.scenarios import assert_counted_to_the_end, assert_escaped, play, scenario_program
from harness.scenes import children_of, notices

# How many processes reach the end of a scenario.
FINISHERS = {
    "surroundings": 1,
    "forks": 7,
    "spawns": 11,
    "exec_from_thread": 1,
    "failed_execs": 1,
    "exec_by_descriptor": 1,
    "closed_descriptors": 7,
    "detached": 2,
    "short_threads": 1,
    "first_thread_ends": 7,
    "job_control": 21,
}


@pytest.mark.parametrize("scenario", FINISHERS)
def test_children(scenario):
    play(scenario_program("children.c"), scenario)
    assert_counted_to_the_end(FINISHERS[scenario])


def test_children_that_are_killed_as_they_start():
    play(scenario_program("children.c"), "killed_children")


def test_a_tracer_sees_its_childs_own_addresses():
    play(scenario_program("children.c"), "traced_child")
    assert_escaped("debugger")


def test_new_namespaces_and_root():
    machine.need("user namespaces", "unshare", "--user", "--net", "--pid", "--fork", "true")
    play(scenario_program("children.c"), "new_root")


@pytest.mark.parametrize(("scenario", "number"), [("crash", signal.SIGSEGV), ("give_up", signal.SIGABRT)])
def test_death_by_a_signal(scenario, number):
    play(scenario_program("children.c"), scenario, status=-number)


def translator_of(collector):
    (translator,) = (
        pid for pid in children_of(collector) if "transl" in Path(f"/proc/{pid}/exe").readlink().name
    )
    return translator


def kill_and_await(pid):
    with os.fdopen(os.pidfd_open(pid)) as handle:
        os.kill(pid, signal.SIGKILL)
        select.select([handle], [], [])


@pytest.mark.parametrize("victim", ["collector", "translator", "both"])
def test_the_program_outlives_dbmbpf(processes, victim):
    command = [scenario_program("children.c"), "execs_on_demand"]
    collector = processes.start(
        *launcher(*ALL_MODULES), *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert collector.stdout.readline() == "\n"
    if victim != "collector":
        kill_and_await(translator_of(collector.pid))
    if victim != "translator":
        collector.kill()
        collector.wait()
    collector.stdin.write("abc")
    collector.stdin.close()
    assert collector.stdout.read() == "\n\n\ndone\n"
    if victim == "translator":
        assert collector.wait() == 0
        assert not document("report")["recording"]["exact"]
        assert "the translator or the collector had stopped" in notices("loss")
