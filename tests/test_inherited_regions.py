"""A thread inherits the regions in which it was started, until those executions end.

OpenMP's tasks and teams count towards the regions in which they were made.
"""

import pytest

from harness.commands import GCC, column, document, spent
from harness.live import Collector, Puppet
from harness.scenes import assert_whole, notices, object_of, puppet_with, spent_in_spend

pytestmark = pytest.mark.modules("annotated")

ANY_START = pytest.mark.parametrize("how", ["stack", "heap", "plain"])
EXECUTABLE_OR_LIBRARY = pytest.mark.parametrize(
    "flags", [[], ["-fPIC", "-shared"]], ids=["executable", "library"]
)


def inheriting_threads(*flags):
    return puppet_with("inheriting_threads.c", object_of("plain_starter.c", "-fPIC", compilers=GCC), *flags)


@EXECUTABLE_OR_LIBRARY
@ANY_START
def test_thread_leaves_a_region_when_the_execution_that_started_it_ends(recorded, how, flags):
    with recorded(inheriting_threads(*flags)) as puppet:
        for _ in range(3):
            puppet.ask("outlive", f"1 {how}")
    assert spent() == {"request": 3, "server": 333}
    assert column("entries", "region") == {"request": 6, "server": 3}
    assert_whole()


def test_threads_that_start_late_keep_their_own_executions(recorded):
    with recorded(inheriting_threads()) as puppet:
        for _ in range(20):
            puppet.ask("one-in-each", "1 stack")
    assert spent() == {"request": 20}


@ANY_START
def test_thread_leaves_a_region_in_the_middle_of_a_loop(recorded, how):
    with recorded(inheriting_threads()) as puppet:
        most = puppet.ask("outlive-in-a-loop", f"100000 {how}")
        rounds = puppet.ask("rounds")
    assert 10 <= spent()["request"] <= most
    assert spent()["server"] == rounds
    assert_whole()


@pytest.mark.privileged
@pytest.mark.parametrize("how", ["stack", "heap"])
def test_execution_that_ended_before_the_attach_is_not_inherited(processes, how):
    puppet = Puppet(processes, inheriting_threads())
    for command in [("enter",), ("keep", how), ("leave",), ("enter",)]:
        puppet.ask(*command)
    with Collector(processes, puppet.pid, "--all-code"):
        puppet.ask("ask-kept", 7)
    assert spent() == {"(all)": 7}


@pytest.mark.privileged
@ANY_START
def test_inherited_execution_ends_between_two_recordings(processes, how):
    puppet = Puppet(processes, inheriting_threads())
    with Collector(processes, puppet.pid):
        for command in [("enter",), ("keep", how), ("ask-kept", 1)]:
            puppet.ask(*command)
    assert spent() == {"long": 1}
    with Collector(processes, puppet.pid):
        puppet.ask("ask-kept", 20)
    assert spent() == {"long": 20}
    puppet.ask("leave")
    with Collector(processes, puppet.pid):
        puppet.ask("ask-kept", 300)
        puppet.ask("work", 1)
    assert spent() == {"work": 10}


def test_own_region_of_an_inheriting_thread_is_entered_and_ended_once(recorded):
    with recorded(inheriting_threads()) as puppet:
        puppet.ask("outlive-in-a-region", 1)
    assert spent() == {"request": 1, "worker": 11}
    assert column("entries", "region") == {"request": 1, "worker": 1}
    assert not notices("open_at_start", "open_at_end")


@pytest.fixture
def _polite_openmp(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("OMP_DYNAMIC", "false")


@pytest.mark.usefixtures("_polite_openmp")
@pytest.mark.parametrize("flags", [[], ["-O0"], ["-Os", "-fno-plt"], ["-fPIC", "-shared"]], ids=str)
@pytest.mark.parametrize("kind", ["awaited", "late", "loop", "recursive", "untied"])
def test_tasks_count_towards_the_region_that_made_them(recorded, kind, flags):
    with recorded(puppet_with("tasks.c", "-fopenmp", *flags)) as puppet:
        puppet.ask("tasks", f"1000 {kind}")
    assert spent_in_spend() == {"first": 64_000, "second": 640}
    assert column("entries", "region") == {"first": 1, "second": 1}
    assert all(row["time_ns"] > 0 for row in document("report")["rows"])
    assert_whole()


@pytest.mark.usefixtures("_polite_openmp")
@pytest.mark.parametrize("variables", ["none", "many"])
def test_two_teams_run_one_parallel_from_different_regions(recorded, variables):
    with recorded(puppet_with("tasks.c", "-fopenmp")) as puppet:
        puppet.ask("two-teams", f"200 {variables}")
    assert spent() == {"first": 200 * 3 * 10, "second": 200 * 3 * 10}
    assert len(set(spent("thread").values())) == 1
    assert_whole()
