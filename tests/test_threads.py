"""Threads in numbers, threads that work for another thread's region, and fibers."""

from pathlib import Path

import pytest

from harness.commands import CLANG, PROGRAMS, column, compile_to, document, library_of, report, spent
from harness.live import Collector, Puppet
from harness.scenes import assert_whole, in_vm, kilobytes, puppet_with, spent_in_spend

pytestmark = pytest.mark.modules("annotated")

LINKINGS = ["executable", "library", "library-in-plain-executable"]
ANY_LINKING = pytest.mark.parametrize("linking", LINKINGS)


def puppet_linked_as(linking, part, *flags):
    if linking == "executable":
        return puppet_with(part, *flags)
    program = puppet_with(part, *flags, "-fPIC", "-shared")
    if linking == "library":
        return program
    return compile_to(program, CLANG[".c"], PROGRAMS / "host.c", library_of(program), "-Wl,-rpath,$ORIGIN")


@ANY_LINKING
def test_a_thousand_threads_at_once(recorded, linking):
    with recorded(puppet_linked_as(linking, "many_threads.c")) as puppet:
        puppet.ask("at-once", 1000)
    assert list(spent("thread").values()) == [10] * 1000
    assert_whole()


@pytest.mark.slow
def test_a_hundred_thousand_short_threads_need_no_more_memory_than_ten_thousand(recorded):
    """The runtime keeps a thread's state elsewhere in a plain executable. To save time, an attach tries one
    linking and a launch the other.
    """
    linking = "executable" if recorded.attaches else "library-in-plain-executable"
    with recorded(puppet_linked_as(linking, "many_threads.c")) as puppet:
        puppet.ask("by-tens", 1000)
        before = kilobytes(puppet.pid, "VmHWM")
        puppet.ask("by-tens", 9000)
        after, collector = kilobytes(puppet.pid, "VmHWM"), kilobytes(recorded.collector.pid, "VmHWM")
    assert spent() == {"work": 1_000_000}
    assert column("entries", "region") == {"work": 100_000}
    assert after - before < 4 << 10
    assert collector < 256 << 10
    assert Path("dbmbpf.data").stat().st_size < 4 << 20
    assert sum(1 + int(row["sharers"]) for row in report("thread") if int(row["indirect_call"])) == 100_000


STARTERS = {
    "C11": ("many_threads.c", [], "spend-in-thread"),
    "C11-library": ("many_threads.c", ["-fPIC", "-shared"], "spend-in-thread"),
    "std::thread": ("standard_threads.cpp", ["-lstdc++"], "spend-in-thread"),
    "std::async": ("standard_threads.cpp", ["-lstdc++"], "spend-in-async"),
}


@pytest.mark.parametrize("starter", STARTERS)
def test_thread_counts_towards_the_region_that_it_was_started_in(recorded, starter):
    part, flags, command = STARTERS[starter]
    with recorded(puppet_with(part, *flags)) as puppet:
        puppet.ask(command, 1)
        puppet.ask("enter")
        puppet.ask(command, 20)
        puppet.ask("leave")
        puppet.ask(command, 300)
    assert spent_in_spend() == {"long": 20}
    assert column("entries", "region") == {"long": 1}


@pytest.mark.parametrize("linking", [in_vm(LINKINGS[0]), *LINKINGS[1:]])
def test_pthreads_hand_a_region_down_and_nest_their_own_in_it(recorded, linking):
    with recorded(puppet_linked_as(linking, "many_threads.c")) as puppet:
        puppet.ask("enter")
        child = puppet.ask("in-thread")
        puppet.ask("spend", 1)
        grandchild = puppet.ask("in-thread")
        puppet.ask("work", 2)
        puppet.ask("spend", 300)
        for _ in range(3):
            puppet.ask("leave")
        puppet.ask("work-in-new-thread", 400)
    assert spent() == {"long": 321, "work": 4020}
    assert spent("thread").items() >= {str(child): 1, str(grandchild): 320}.items()


@ANY_LINKING
@pytest.mark.parametrize("command", ["in-thread", "in-standard-thread"])
def test_thread_started_in_a_region_before_the_attach(recorded, command, linking):
    program = puppet_linked_as(linking, "standard_threads.cpp", "-lstdc++")
    with recorded(program, before=[("enter",), (command,)]) as puppet:
        puppet.ask("spend", 20)
        puppet.ask("leave")
        puppet.ask("leave")
    assert spent_in_spend() == {"long": 20}


@ANY_LINKING
def test_thread_started_after_a_region_ended_is_outside_it(recorded, linking):
    before = [("enter",), ("spend-in-thread", 0), ("leave",), ("in-thread",)]
    with recorded(puppet_linked_as(linking, "many_threads.c"), before=before) as puppet:
        puppet.ask("spend", 1)
        puppet.ask("work", 2)
        puppet.ask("leave")
    assert spent() == {"work": 20}


def test_thread_started_before_a_region_began_is_outside_it(recorded):
    with recorded(puppet_with("many_threads.c")) as puppet:
        puppet.ask("start-helper")
        puppet.ask("enter")
        puppet.ask("work-in-helper", 2)
        puppet.ask("leave")
    assert spent() == {"work": 20}


@pytest.mark.privileged
def test_thread_started_in_a_region_between_two_recordings(processes):
    puppet = Puppet(processes, puppet_with("many_threads.c"))
    with Collector(processes, puppet.pid):
        puppet.ask("enter")
    puppet.ask("in-thread")
    with Collector(processes, puppet.pid):
        puppet.ask("spend", 20)
    assert spent() == {"long": 20}


def test_time_of_a_region_is_that_of_its_own_thread(recorded):
    with recorded(puppet_with("many_threads.c")) as puppet:
        for command in ["enter", "in-thread", "in-thread", "in-thread"]:
            puppet.ask(command)
        puppet.ask("sleep-in-region", 300_000)
        for _ in range(4):
            puppet.ask("leave")
    [row] = [row for row in document("report")["rows"] if row["region"] == "long"]
    assert row["time_ns"] == pytest.approx(row["p50_ns"], rel=0.05)  # of its one execution


@pytest.fixture
def _polite_openmp(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("OMP_MAX_ACTIVE_LEVELS", "2")
    monkeypatch.setenv("OMP_DYNAMIC", "false")


@pytest.mark.usefixtures("_polite_openmp")
@pytest.mark.parametrize(
    ("linking", "born", "kind"),
    [
        *((linking, born, "parallel") for linking in LINKINGS for born in ["outside", "first", "later"]),
        *(("executable", "first", kind) for kind in ["loop", "tasks", "nested", "marked"]),
    ],
)
def test_openmp_pool_works_for_whichever_region_uses_it(recorded, born, kind, linking):
    before = [] if born == "later" else [(born, f"0 {kind}")]
    with recorded(puppet_linked_as(linking, "teams.c", "-fopenmp"), before=before) as puppet:
        for _ in range(3):
            puppet.ask("first", f"1000 {kind}")
            puppet.ask("outside", f"100 {kind}")
            puppet.ask("second", f"10 {kind}")
    shares = 3 * 40
    marked = {"share": 1110 * shares} if kind == "marked" else {}
    assert spent() == {"first": 1000 * shares, "second": 10 * shares} | marked
    if kind == "parallel":
        assert list(spent("thread").values()) == [1010 * shares // 4] * 4


MIGRATION = ["resume-in-region", "resume-in-thread", "resume-in-thread-in-region", "resume"]
STEPS = 2


def undisturbed(processes, resumes):
    """What a plain build answers."""
    puppet = Puppet(processes, puppet_with("fibers.c", compilers=CLANG, name="plain"))
    return [puppet.ask("resume", STEPS) for _ in range(resumes)]


@ANY_LINKING
@pytest.mark.parametrize("kind", ["bare", "marked"])
def test_fiber_that_changes_thread_does_no_harm(recorded, processes, kind, linking):
    with recorded(puppet_linked_as(linking, "fibers.c")) as puppet:
        puppet.ask("work", 1)
        answers = [puppet.ask(command, f"{STEPS} {kind}") for command in MIGRATION * 30]
        puppet.ask("work", 2)
    assert answers == undisturbed(processes, len(answers))
    assert spent()["work"] == 30
    if kind == "bare":
        assert spent()["host"] == 2 * 30 * STEPS * 3


@ANY_LINKING
@pytest.mark.privileged
@pytest.mark.parametrize("ending", [Collector.stop, Collector.kill], ids=["detached", "killed"])
def test_fiber_left_in_a_twin_goes_on_anywhere_after_the_recording(processes, ending, linking):
    puppet = Puppet(processes, puppet_linked_as(linking, "fibers.c"))
    answers = []
    for afterwards in MIGRATION:
        collector = Collector(processes, puppet.pid)
        answers.append(puppet.ask("resume-in-region", STEPS))
        ending(collector)
        puppet.ask("enter")  # so that a new thread inherits a region that is not being counted
        answers.append(puppet.ask(afterwards, STEPS))
        puppet.ask("leave")
    puppet.finish()
    assert answers == undisturbed(processes, len(answers))
