"""What a recording takes of a process's address space and memory, and that it gives both back."""

import contextlib
import os
import re
import resource
from pathlib import Path

import pytest

from harness.commands import GCC, build, document, spent, write
from harness.live import Collector, Puppet, wait_until
from harness.scenes import INCLUDE, assert_whole, in_vm, kilobytes, notices, object_of, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

MEGABYTE = 1 << 10  # in the kilobytes of /proc
BRANCHES = 64 << 10  # each has a counter of 8 bytes


def with_large_counters():
    """A puppet whose counters take half a megabyte in each set. Its threads touch all of that."""
    lines = ["static volatile int flag, sink;"]
    for function in range(BRANCHES // 256):
        lines += [f"static void f{function}(void) {{", "if (flag) sink = 1;" * 256, "}"]
    lines += ["void run_all_code(void) {", *(f"f{function}();" for function in range(BRANCHES // 256)), "}"]
    return puppet_with("large_counters.c", object_of(write("large.c", "\n".join(lines)), "-O0"))


def arena_kilobytes(pid):
    ranges = re.findall(r"^(\w+)-(\w+) .*memfd:dbmbpf ", Path(f"/proc/{pid}/maps").read_text(), re.M)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges) >> 10


@contextlib.contextmanager
def memory_cgroup(megabytes):
    """Gives a function that moves a process into a new cgroup with that limit."""
    version_1 = re.search(r"^\d+:memory:(.*)", Path("/proc/self/cgroup").read_text(), re.M)
    parent = Path("/sys/fs/cgroup/memory" + version_1[1]) if version_1 else Path("/sys/fs/cgroup")
    folder = parent / f"dbmbpf-test-{os.getpid()}"
    try:
        if os.environ.get("DBMBPF_IN_VM") == "1" and not version_1:
            (parent / "cgroup.subtree_control").write_text("+memory")
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"needs a memory cgroup of its own: {error}")
    try:
        limit = folder / ("memory.limit_in_bytes" if version_1 else "memory.max")
        if not limit.exists():
            pytest.skip("needs the memory controller")
        limit.write_text(str(megabytes << 20))
        yield lambda pid: (folder / "cgroup.procs").write_text(str(pid))
    finally:
        for pid in (folder / "cgroup.procs").read_text().split():
            (parent / "cgroup.procs").write_text(pid)
        folder.rmdir()


def test_small_program_maps_little(recorded):
    with recorded(build("puppet.c")) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-new-thread", 20)
        assert 0 < arena_kilobytes(puppet.pid) < 200
    assert spent() == {"work": 210}


def test_program_limits_its_address_space_while_it_is_recorded(recorded):
    with recorded(with_large_counters()) as puppet:
        puppet.ask("work", 1)
        assert puppet.ask("limit-addresses", kilobytes(puppet.pid, "VmSize") // MEGABYTE + 64) == 0
        assert puppet.ask("take-megabytes", 48) == 0
        puppet.ask("at-once", 4)
    assert spent() == {"work": 10, "all": 4}
    assert_whole()


@pytest.mark.parametrize("flags", [[], ["-fPIC", "-shared"]], ids=["executable", "library"])
def test_program_locks_its_memory_within_the_usual_limit(recorded, flags):
    limit = ["prlimit", f"--memlock={8 << 20}"]
    without_exemption = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    with recorded(build("puppet.c", "-O2", *flags), wrapper=limit + without_exemption) as puppet:
        puppet.ask("work", 1)
        assert puppet.ask("lock-memory") == 0
        puppet.ask("enter")
        puppet.ask("work", 20)
        puppet.ask("leave")
    assert spent()["work"] == 210
    assert_whole()


def test_dormant_program_with_a_tight_filter_maps_little(processes):
    puppet = Puppet(processes, puppet_with("sandbox.c", object_of("filter.c")))
    before = kilobytes(puppet.pid, "VmSize")
    puppet.ask("confine", "tight")
    assert kilobytes(puppet.pid, "VmSize") - before < 2.5 * MEGABYTE


def test_dormant_library_in_a_plain_executable_maps_little(processes):
    sizes = []
    for name, options in [("annotated", {}), ("plain", {"compilers": GCC})]:
        library = build("puppet.c", "-O2", "-fPIC", "-shared", INCLUDE, name=name, **options)
        host = build("host.c", "-O2", library.with_suffix(".so"), "-Wl,-rpath,$ORIGIN", compilers=GCC)
        puppet = Puppet(processes, host)
        puppet.ask("work", 1)
        sizes.append(kilobytes(puppet.pid, "VmSize"))
        puppet.finish()
    assert sizes[0] - sizes[1] < MEGABYTE / 2


@pytest.mark.privileged
@pytest.mark.parametrize("ending", [in_vm(Collector.stop), Collector.kill], ids=["detached", "killed"])
def test_arena_is_given_back_once_every_thread_has_left(processes, ending):
    puppet = Puppet(processes, build("puppet.c"))
    puppet.ask("start-helper")
    for _ in range(3):
        collector = Collector(processes, puppet.pid)
        puppet.ask("work-in-helper", 1)
        puppet.ask("work-in-new-thread", 20)
        puppet.ask("work", 300)
        ending(collector)
        assert ending is Collector.kill or spent() == {"work": 3210}
        puppet.ask("work", 1)
        assert arena_kilobytes(puppet.pid) > 0  # the helper sleeps, and still has its sets
        puppet.ask("work-in-helper", 1)
        assert arena_kilobytes(puppet.pid) == 0
    puppet.finish()


def test_more_sets_than_the_kernel_has_mappings_for(recorded):
    """With a library, each set that is mapped by itself takes two mappings, of which sets may have half."""
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    outer = limit // 4 // 1000 + 3
    if outer > 60:
        pytest.skip("needs the usual vm.max_map_count")
    with recorded(puppet_with("loader.c")) as puppet:
        for command in [("load", plugin("early")), ("call", 3), ("nest", outer), ("load", plugin("late"))]:
            puppet.ask(*command)
        puppet.ask("call", 4)
        assert len(Path(f"/proc/{puppet.pid}/maps").read_text().splitlines()) < limit // 2 + 1000
    found = spent()
    assert (found["early"], found["late"]) == (3, 4)
    assert {found[f"inner-{number}"] for number in range(1000)} == {outer}
    assert_whole()


@pytest.mark.privileged
def test_joined_sets_are_given_back(processes):
    puppet = Puppet(processes, puppet_with("loader.c"))
    puppet.ask("load", plugin("early"))
    with Collector(processes, puppet.pid):
        puppet.ask("nest", 18)
    puppet.ask("work", 1)
    assert arena_kilobytes(puppet.pid) == 0
    puppet.finish()


@pytest.mark.privileged
def test_libraries_count_in_one_arena_after_another(processes):
    program, libraries = puppet_with("loader.c"), [plugin("early"), plugin("late")]
    puppet = Puppet(processes, program)
    for count in (1, 2, 2):
        with Collector(processes, puppet.pid):
            puppet.ask("work", 1)
            for library in libraries[:count]:
                for command in [("load", library), ("call", 3), ("unload",)]:
                    puppet.ask(*command)
        parts = {"": 3, "-arrives": 1, "-departs": 2}
        assert spent() == {"work": 10} | {
            library.stem + part: units for library in libraries[:count] for part, units in parts.items()
        }
        puppet.ask("work", 1)
        assert arena_kilobytes(puppet.pid) == 0


@pytest.mark.privileged
def test_arena_stays_for_a_thread_that_has_inherited_a_set(processes):
    """The thread is started by plain code, and its first annotated code is a fiber that stopped in a twin."""
    puppet = Puppet(processes, puppet_with("fibers.c", object_of("plain_fiber_thread.c", compilers=GCC)))
    with Collector(processes, puppet.pid):
        puppet.ask("start-plain-thread")
    puppet.ask("work", 1)
    assert arena_kilobytes(puppet.pid) > 0
    puppet.ask("resume-in-plain-thread")
    puppet.finish()


def test_short_threads_of_a_large_program_share_their_sets(recorded):
    with recorded(with_large_counters()) as puppet:
        puppet.ask("one-by-one", 400)
        assert arena_kilobytes(puppet.pid) < 20 * MEGABYTE
    assert spent() == {"all": 400}
    assert_whole()


@pytest.mark.privileged
@pytest.mark.kernel
def test_many_threads_stay_within_a_cgroups_limit(recorded):
    """Their counters would take 128 MB."""
    program = with_large_counters()
    with memory_cgroup(64) as move_in, recorded(program) as puppet:
        move_in(puppet.pid)
        puppet.ask("at-once", 256)
        assert kilobytes(puppet.pid, "RssShmem") < 32 * MEGABYTE
    assert 8 < spent()["all"] < 256
    assert "lack of room" in notices("loss")


@pytest.mark.privileged
def test_counting_stops_when_the_program_needs_the_memory(recorded):
    program = with_large_counters()
    with memory_cgroup(128) as move_in, recorded(program) as puppet:
        move_in(puppet.pid)
        puppet.ask("at-once", 32)
        assert kilobytes(puppet.pid, "RssShmem") > 16 * MEGABYTE
        assert puppet.ask("take-megabytes", 100) == 0
        wait_until(lambda: kilobytes(puppet.pid, "RssShmem") < MEGABYTE, puppet.process)
        assert not puppet.is_counting()
        assert puppet.ask("take-megabytes", 18) == 0
    assert spent()["all"] == 32
    assert "memory limit" in notices("loss")
    assert not document("report")["recording"]["counted_exactly"]


@pytest.mark.parametrize("limit", [resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE], ids=["nofile", "fsize"])
def test_short_child_without_room_for_an_arena_is_in_the_report(recorded, limit):
    with recorded(build("puppet.c"), may_fail=True) as puppet:
        puppet.ask("work", 1)
        resource.prlimit(puppet.pid, limit, (3, 3))
        puppet.ask("work-in-child", 20)
    assert spent() == {"work": 10}
    assert re.search("children not counted|could not map memory", notices("loss"))
    assert not document("report")["recording"]["counted_exactly"]


@pytest.mark.privileged
def test_plain_executable_keeps_one_small_arena_for_all_recordings(processes):
    library = build("puppet.c", "-O2", "-fPIC", "-shared", name="lone").with_suffix(".so")
    puppet = Puppet(processes, build("host.c", "-O2", library, "-Wl,-rpath,$ORIGIN", compilers=GCC))
    sizes = set()
    for _ in range(3):
        with Collector(processes, puppet.pid):
            puppet.ask("work", 1)
        puppet.ask("work", 1)
        sizes.add(arena_kilobytes(puppet.pid))
    assert len(sizes) == 1
    assert sizes.pop() < 1.5 * MEGABYTE
