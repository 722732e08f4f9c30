"""No seccomp filter kills a process on dbmbpf's account. It is counted, or dbmbpf says why not."""

import contextlib
import signal

import pytest

from harness.commands import DBMBPF, DRIVERS, GCC, build, error_of, library_of, spent
from harness.live import Collector, Puppet, stopped
from harness.scenes import (
    INCLUDE,
    assert_counted_or_explained,
    assert_whole,
    column_so_far,
    in_vm,
    notices,
    object_of,
    puppet_with,
)

pytestmark = pytest.mark.modules("annotated")

CAUSE = "seccomp|sandbox|forbid"
WHEN = pytest.mark.parametrize("when", ["before", "during"])


def sandboxed(compilers=DRIVERS):
    """The compilers are those of the code that installs the filter."""
    return puppet_with("sandbox.c", object_of("filter.c", compilers=compilers))


def wrapper_with(name):
    return [build("filter.c", "-O2", "-DWRAPPER", INCLUDE, compilers=GCC, name="wrapper"), name]


@contextlib.contextmanager
def confined(recorded, program, name, when, **options):
    """Confines the puppet before an attach, or during the recording."""
    command = ("confine", name)
    with recorded(program, before=[command] if when == "before" else [], **options) as puppet:
        if when == "during":
            assert puppet.ask(*command) == 0
        yield puppet


def new_regions(count):
    return {f"new-{number}": 10 for number in range(count)}


def test_the_filters_do_kill(processes):
    puppet = Puppet(processes, sandboxed(GCC))
    puppet.ask("confine", "threads")
    print("lock-memory 0", file=puppet.process.stdin, flush=True)
    assert puppet.process.wait() == -signal.SIGSYS


@WHEN
@pytest.mark.parametrize("name", ["tight", "bare-tight"])
def test_own_filter_that_allows_nearly_nothing(recorded, name, when):
    with confined(recorded, sandboxed(), name, when) as puppet:
        puppet.ask("work", 2)
        puppet.ask("new-regions", 100)
    assert spent() == {"work": 20} | new_regions(100)
    assert_whole()


@pytest.mark.parametrize("when", [in_vm("before"), "during"])
def test_own_filter_with_threads_old_and_new(recorded, when):
    with confined(recorded, sandboxed(), "threads", when) as puppet:
        puppet.ask("start-helper")
        expected = {puppet.ask("work", 1): 10, puppet.ask("work-in-helper", 20): 200}
        expected[puppet.ask("work-in-new-thread", 300)] = 3000
    assert spent("thread") == {str(tid): units for tid, units in expected.items()}
    assert_whole()


def test_own_filter_for_all_threads_at_once(recorded):
    before = [("start-helper",), ("confine", "all-threads")]
    with recorded(sandboxed(), before=before) as puppet:
        puppet.ask("work-in-helper", 2)
    assert spent() == {"work": 20}


def test_threads_that_each_install_a_filter_at_the_same_time(recorded):
    with recorded(sandboxed()) as puppet:
        puppet.ask("confine-threads", "threads")
    assert spent() == {"work": 40}


@pytest.mark.privileged
def test_large_process_with_its_own_filter_has_room_for_targets(processes):
    puppet = Puppet(processes, sandboxed())
    assert puppet.ask("reserve-gigabyte") == 0
    puppet.ask("confine", "tight")
    with Collector(processes, puppet.pid, "--cti"):
        puppet.ask("work", 2)
    assert spent() == {"work": 20}
    assert_whole()


def in_plain_executable():
    """The runtime cannot see a filter that this installs."""
    program = puppet_with("sandbox.c", object_of("filter.c", "-fPIC", compilers=GCC), "-fPIC", "-shared")
    return build("host.c", "-O2", library_of(program), "-Wl,-rpath,$ORIGIN", compilers=GCC, name="host")


def test_unseen_filter_and_new_regions(recorded):
    with recorded(in_plain_executable()) as puppet:
        puppet.ask("work", 1)
        puppet.ask("confine", "threads")
        puppet.ask("new-regions", 30)
    assert spent() == {"work": 10} | new_regions(30)


@pytest.mark.parametrize("name", ["threads", "tight"])
@pytest.mark.parametrize("earlier", [0, 500])
def test_unseen_filter_and_more_regions_than_were_provided_for(recorded, name, earlier):
    with recorded(in_plain_executable()) as puppet:
        puppet.ask("work", 1)
        puppet.ask("new-regions", earlier)
        puppet.ask("confine", name)
        puppet.ask("new-regions", 4000)
    assert spent()["work"] == 10
    assert "lack of room" in notices("loss")


def test_unseen_filters_of_threads_that_need_room_at_once(recorded):
    with recorded(in_plain_executable()) as puppet:
        puppet.ask("work", 1)
        puppet.ask("new-regions-in-confined-threads", 4000)
    assert spent()["work"] == 10
    assert "lack of room" in notices("loss")


def test_unseen_filter_that_comes_while_the_collector_is_stopped(recorded):
    with recorded(in_plain_executable()) as puppet:
        with stopped(recorded.collector):
            puppet.ask("work", 1)
            puppet.ask("confine", "tight")
        puppet.ask("new-regions", 4000)
    assert "lack of room" in notices("loss")


def test_plain_executable_grows_again_after_the_collector_was_stopped(recorded):
    with recorded(in_plain_executable()) as puppet:
        puppet.ask("work", 1)
        with stopped(recorded.collector):
            puppet.ask("new-regions", 200)
        puppet.repeat_until(lambda: "new-199" in column_so_far("entries"), "new-regions", 200)
    assert spent()["new-199"] > 0


def test_plain_executable_has_room_for_many_regions(recorded):
    earlier_filter = wrapper_with("lenient") if recorded.attaches else []
    with recorded(in_plain_executable(), wrapper=earlier_filter) as puppet:
        puppet.ask("new-regions", 4000)
    assert spent() == new_regions(4000)
    assert_whole()


@pytest.mark.privileged
@pytest.mark.parametrize("when", ["during", "after"])
def test_unseen_filter_and_the_end_of_a_recording(processes, when):
    puppet = Puppet(processes, in_plain_executable())
    puppet.ask("start-helper")
    with Collector(processes, puppet.pid):
        puppet.ask("work-in-helper", 1)
        puppet.ask("work", 1)
        if when == "during":
            puppet.ask("confine", "threads")
    if when == "after":
        puppet.ask("confine", "threads")
    for command in ["work-in-new-thread", "work-in-helper", "work"]:
        puppet.ask(command, 1)
    puppet.finish()


def test_own_filter_and_more_threads_than_were_provided_for(recorded):
    with confined(recorded, sandboxed(), "threads", "before") as puppet:
        for _ in range(1500):
            puppet.ask("work-in-new-thread", 1)
    assert spent() == {"work": 15_000}


def test_own_filter_and_more_regions_than_were_provided_for(recorded):
    with confined(recorded, sandboxed(), "tight", "before") as puppet:
        puppet.ask("new-regions", 3000)
    assert_counted_or_explained(new_regions(3000), "room")


@WHEN
def test_child_forked_under_its_own_filter(recorded, when):
    with confined(recorded, sandboxed(), "threads", when) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-child", 20)
    assert spent("process")[str(puppet.pid)] == 10
    assert_counted_or_explained({"work": 210}, CAUSE)


@WHEN
def test_own_filter_on_top_of_another(recorded, when):
    with confined(
        recorded, sandboxed(), "tight", when, wrapper=wrapper_with("lenient"), may_fail=True
    ) as puppet:
        puppet.ask("new-regions", 100)
    assert_counted_or_explained(new_regions(100), CAUSE, recorded.messages)


@pytest.mark.privileged
def test_own_filter_and_recording_after_recording(processes):
    puppet = Puppet(processes, sandboxed())
    puppet.ask("confine", "tight")
    Collector(processes, puppet.pid).kill()
    for entries in [1, 20]:
        with Collector(processes, puppet.pid):
            puppet.ask("work", entries)
        assert spent() == {"work": 10 * entries}
    puppet.finish()


@pytest.mark.parametrize("when", [in_vm("before"), "during"])
def test_foreign_filter_that_allows_nearly_nothing(recorded, when):
    with confined(recorded, sandboxed(GCC), "tight", when, may_fail=True) as puppet:
        puppet.ask("work", 2)
        puppet.ask("new-regions", 100)
    assert_counted_or_explained({"work": 20} | new_regions(100), CAUSE, recorded.messages)


@WHEN
@pytest.mark.parametrize("command", ["work-in-new-thread", "work-in-child"])
def test_foreign_filter_with_threads_and_children(recorded, command, when):
    with confined(recorded, sandboxed(GCC), "threads", when, may_fail=True) as puppet:
        puppet.ask("work", 1)
        puppet.ask(command, 20)
    assert_counted_or_explained({"work": 210}, CAUSE, recorded.messages)


@WHEN
def test_foreign_filter_that_is_lenient(recorded, when):
    with confined(recorded, sandboxed(GCC), "lenient", when) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-child", 20)
    assert spent() == {"work": 210}


def test_inherited_filter(recorded):
    with recorded(sandboxed(), wrapper=wrapper_with("programs"), may_fail=True) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-new-thread", 20)
        puppet.ask("work-in-child", 300)
    assert_counted_or_explained({"work": 3210}, CAUSE, recorded.messages)


def test_inherited_filter_that_is_lenient(recorded):
    with recorded(sandboxed(), wrapper=wrapper_with("lenient"), may_fail=not recorded.attaches) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-child", 20)
    if recorded.attaches:  # only an attached collector gets to read the filter in time
        assert spent() == {"work": 210}
    assert_counted_or_explained({"work": 210}, CAUSE, recorded.messages)


@pytest.mark.parametrize("name", ["programs", "lenient"])
def test_program_started_under_a_filter_while_recording(recorded, name):
    program, [wrapper, _] = sandboxed(), wrapper_with(name)
    script = ["sh", "-c", f'"$0"; echo 0; exec {wrapper} {name} "$0"']
    with recorded(program, wrapper=script, outermost=True) as puppet:
        puppet.ask("work", 1)
        puppet.ask("leave")
        puppet.ask("work", 20)
    assert_counted_or_explained({"work": 210}, CAUSE, recorded.messages)


@WHEN
@pytest.mark.parametrize("compilers", [DRIVERS, GCC], ids=["own", "foreign"])
def test_strict_mode(recorded, compilers, when):
    """It also forbids the time stamp counter."""
    with confined(recorded, sandboxed(compilers), "strict", when, may_fail=True) as puppet:
        puppet.ask("new-regions", 20)
        puppet.ask("end")
    assert_counted_or_explained(new_regions(20), CAUSE, recorded.messages)


@pytest.mark.privileged
@pytest.mark.parametrize("name", [in_vm("no-writable-code"), "no-listing"])
@pytest.mark.parametrize("layers", [1, 40])
def test_inherited_filters_that_allow_the_runtimes_calls_as_it_makes_them(processes, name, layers):
    puppet = Puppet(processes, sandboxed(), wrapper_with(name) + wrapper_with("lenient") * (layers - 1))
    for _ in range(2):
        with Collector(processes, puppet.pid):
            puppet.ask("work", 1)
            puppet.ask("work-in-new-thread", 20)
            puppet.ask("work-in-child", 300)
        assert spent() == {"work": 3210}
        assert_whole()
        puppet.ask("work", 1)
    puppet.finish()


@pytest.mark.privileged
@pytest.mark.parametrize("layers", [1, 40])
def test_inherited_filter_that_might_kill_for_an_argument(processes, layers):
    wrapper = wrapper_with("small-files") + wrapper_with("lenient") * (layers - 1)
    puppet = Puppet(processes, sandboxed(), wrapper)
    assert "calls ftruncate;" in error_of(DBMBPF, "record", "-p", puppet.pid)
    puppet.finish()


@WHEN
@pytest.mark.parametrize("name", ["no-writable-code", "no-listing"])
def test_own_filter_that_allows_the_runtimes_calls_as_it_makes_them(recorded, name, when):
    with confined(recorded, sandboxed(), name, when) as puppet:
        puppet.ask("new-regions", 2000)
        puppet.ask("work-in-child", 20)
    assert spent() == {"work": 200} | new_regions(2000)
    assert_whole()


def test_dormant_program_adds_a_filter_to_one_that_forbids_opening_files(processes):
    puppet = Puppet(processes, puppet_with("sandbox.c", object_of("filter.c")))
    assert puppet.ask("confine", "no-opening") == 0
    assert puppet.ask("confine", "tight") == 0
    puppet.ask("work", 1)
    puppet.finish()
