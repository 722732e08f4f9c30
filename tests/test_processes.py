"""A recording covers a process's descendants, however they start and end."""

import os
import resource
import signal
from pathlib import Path

import pytest

from harness import machine
from harness.commands import CLANG, build, column, launcher, report, spent
from harness.live import Collector, Puppet
from harness.machine import NEW_PIDS, RLIMIT_LOCKS
from harness.scenes import assert_counted_or_explained, assert_whole, by_pid, in_vm, innermost, puppet_with

pytestmark = pytest.mark.modules("annotated")

COPIES = ["fork", "_Fork", "raw-clone", "clone", "daemon"]
NEW_PROGRAMS = ["fork-exec", "vfork", "posix_spawn", "shell"]
WAYS = COPIES + NEW_PROGRAMS


def parent_puppet(*flags):
    return puppet_with("children.c", *flags)


@pytest.mark.parametrize("flags", ["-O2", "-O0 -static", "-fPIC -shared"])
@pytest.mark.parametrize("way", WAYS)
def test_later_child_is_counted_apart_from_its_start(recorded, way, flags):
    with recorded(parent_puppet(*flags.split())) as puppet:
        puppet.ask("work", 1)
        child = puppet.ask("child", f"{way} 20 obey")
        puppet.ask("work", 300)
        puppet.ask("leave")
        puppet.ask("work", 1)
    assert spent("process") == by_pid({puppet.pid: 20, child: 3200})
    assert_whole()


@pytest.mark.parametrize("way", WAYS)
def test_existing_child_is_counted(recorded, way):
    with recorded(parent_puppet(), before=[("child", f"{way} 0 obey")]) as puppet:
        child = puppet.ask("work", 20)
        puppet.ask("leave")
        puppet.ask("work", 1)
    if way == "daemon" and recorded.attaches:  # it was no longer a descendant by then
        assert spent("process") == by_pid({puppet.pid: 10})
    else:
        assert spent("process") == by_pid({puppet.pid: 10, child: 200})


@pytest.mark.parametrize("way", WAYS)
def test_child_of_a_parent_that_never_entered_a_region(recorded, way):
    with recorded(parent_puppet()) as puppet:
        child = puppet.ask("child", f"{way} 20 _exit")
    assert spent("process") == by_pid({child: 200})


@pytest.mark.parametrize("way", WAYS)
def test_children_that_live_a_moment_keep_their_counts(recorded, way):
    with recorded(parent_puppet()) as puppet:
        endings = enumerate(["exit", "_exit", "kill"] * 15, start=1)
        expected = {
            puppet.ask("child", f"{way} {entries} {ending}"): 10 * entries for entries, ending in endings
        }
    assert spent("process") == by_pid(expected)
    assert_whole()


@pytest.mark.kernel
def test_generations(recorded):
    ways = ["fork", "shell", "raw-clone", "vfork", "daemon"]
    with recorded(parent_puppet(), before=[("child", "fork 0 obey")]) as puppet:
        expected = {puppet.ask("child", f"{way} {n} obey"): 10 * n for n, way in enumerate(ways, start=1)}
        expected[puppet.ask("child", "_Fork 7 kill")] = 70
        for _ in range(len(ways) + 1):
            puppet.ask("leave")
    assert spent("process") == by_pid(expected)


@pytest.mark.kernel
def test_exec_keeps_the_counts_from_before_and_goes_on(recorded):
    with recorded(parent_puppet()) as puppet:
        puppet.ask("work", 1)
        assert puppet.ask("child", "exec 20 obey") == puppet.pid
        puppet.ask("child", "exec 300 obey")
        puppet.ask("work", 4000)
    assert spent("process") == by_pid({puppet.pid: 43210})


def test_work_between_vfork_and_exec_is_not_lost(recorded):
    with recorded(parent_puppet()) as puppet:
        puppet.ask("child", "busy-vfork 20 exit")
        puppet.ask("work", 300)
    assert spent() == {"work": 3210}


def test_child_with_an_empty_environment(recorded):
    with recorded(parent_puppet()) as puppet:
        puppet.ask("work", 1)
        puppet.ask("child", "no-environment 20 obey")
        puppet.ask("leave")
    if recorded.attaches:
        assert spent() == {"work": 210}
    elif not machine.why_no_bpf():  # only BPF can see a child that has lost DBMBPF_LAUNCH
        assert_counted_or_explained({"work": 210}, "DBMBPF_LAUNCH|environment")
    else:
        assert spent() == {"work": 10}


@pytest.mark.parametrize("way", ["fork", "_Fork", "raw-clone", "clone"])
def test_child_goes_on_in_the_region_of_the_fork(recorded, way):
    with recorded(parent_puppet()) as puppet:
        puppet.ask("enter")
        puppet.ask("spend", 1)
        child = puppet.ask("child", f"{way} 0 obey")
        puppet.ask("spend", 20)
        puppet.ask("leave")
        puppet.ask("leave")
    assert spent("process") == by_pid({puppet.pid: 1, child: 20})
    assert spent() == {"long": 21}
    assert column("entries", "region") == {"long": 1}


def test_fork_from_a_second_thread(recorded):
    with recorded(parent_puppet()) as puppet:
        puppet.ask("in-thread")
        puppet.ask("work", 1)
        child = puppet.ask("child", "fork 20 obey")
        puppet.ask("work-in-new-thread", 300)
        puppet.ask("leave")
        puppet.ask("leave")
    assert spent("process") == by_pid({puppet.pid: 10, child: 3200})


def test_launch_through_shell_wrappers(processes):
    script = ["sh", "-c", 'env bash -c \'"$0"; true\' "$0"; true']
    puppet = Puppet(processes, parent_puppet(), [*launcher(), *script])
    puppet.ask("work", 2)
    puppet.finish()
    assert spent("process") == by_pid({puppet.pid: 20})


@pytest.mark.privileged
@pytest.mark.kernel
def test_attach_to_a_shell_covers_what_it_runs_now_and_next(processes):
    puppet = Puppet(processes, parent_puppet(), ["sh", "-c", '"$0"; echo 0; "$0"; true'])
    with Collector(processes, puppet.process.pid):
        first = puppet.ask("work", 1)
        puppet.ask("leave")
        second = puppet.ask("work", 20)
    puppet.finish()
    assert spent("process") == by_pid({first: 10, second: 200})


@pytest.mark.privileged
def test_attach_leaves_out_parents_siblings_and_strangers(processes):
    program = parent_puppet()
    stranger, puppet = Puppet(processes, program), Puppet(processes, program)
    child = puppet.ask("child", "fork 0 obey")
    with Collector(processes, child):
        puppet.ask("work", 1)
        stranger.ask("work", 20)
        assert not stranger.is_counting()
        stranger.ask("child", "vfork 300 exit")
        puppet.ask("leave")
        puppet.ask("work", 4000)
        puppet.ask("child", "fork 50000 exit")
    assert spent("process") == by_pid({child: 10})


@pytest.mark.privileged
@pytest.mark.parametrize("ending", [Collector.stop, Collector.kill], ids=["detached", "killed"])
@pytest.mark.parametrize("way", ["fork", "vfork", "daemon"])
def test_children_are_dormant_afterwards(processes, way, ending):
    puppet = Puppet(processes, parent_puppet())
    collector = Collector(processes, puppet.pid)
    puppet.ask("child", f"{way} 1 obey")
    assert puppet.is_counting()
    ending(collector)
    assert not puppet.is_counting()
    puppet.ask("child", f"{way} 1 obey")
    assert not puppet.is_counting()


def need_choice_of_pids():
    machine.need("PID namespaces and ns_last_pid", *NEW_PIDS, "cat", "/proc/sys/kernel/ns_last_pid")


def reuse_pids(puppet, way):
    """Returns what each child spent. A thread of the collector may take a PID first, so it keeps trying."""
    pids, units = [], []
    while len(pids) - len(set(pids)) < 3:
        puppet.ask("next-pid", pids[-1] if pids else 500)
        units.append(10 * (len(pids) + 1))
        pids.append(puppet.ask("child", f"{way} {len(pids) + 1} _exit"))
    return units


def spent_by_each_process():
    return sorted(filter(None, (int(row["indirect_call"]) for row in report("process"))))


@pytest.mark.privileged
@pytest.mark.parametrize("way", [in_vm("fork"), "vfork"])
def test_pids_reused_in_the_collectors_own_namespace_do_not_mix(processes, way):
    program = parent_puppet()
    need_choice_of_pids()
    puppet = Puppet(processes, program, NEW_PIDS)
    inside = ["nsenter", "--target", innermost(puppet.process.pid), "--pid", "--mount", f"--wd={Path.cwd()}"]
    collector = Collector(processes, puppet.pid, wrapper=inside)
    expected = reuse_pids(puppet, way)
    os.kill(innermost(collector.process.pid), signal.SIGINT)  # nsenter passes no signal on
    assert collector.process.wait() == 0
    assert spent_by_each_process() == expected


@pytest.mark.privileged
@pytest.mark.parametrize("way", ["fork", "vfork"])
def test_pids_reused_in_a_launch_do_not_mix(processes, way):
    program = parent_puppet()
    need_choice_of_pids()
    puppet = Puppet(processes, program, [*NEW_PIDS, *launcher()])
    expected = reuse_pids(puppet, way)
    puppet.finish()
    assert spent_by_each_process() == expected


@pytest.mark.privileged
@pytest.mark.parametrize(
    "limit", [(resource.RLIM_INFINITY,) * 2, (123, resource.RLIM_INFINITY), (123, 456)], ids=str
)
def test_limit_on_file_locks_is_as_it_was_afterwards(processes, limit):
    """The collector puts its exec mark in that limit, to tell new programs to wait for it."""
    puppet = Puppet(processes, parent_puppet())
    resource.prlimit(puppet.pid, RLIMIT_LOCKS, limit)
    with Collector(processes, puppet.pid):
        children = [puppet.ask("child", f"{way} 1 obey") for way in ["fork", "shell", "daemon"]]
        pids = [puppet.pid, parent_of(children[1]), *children]
    assert [resource.prlimit(pid, RLIMIT_LOCKS) for pid in pids] == [limit] * len(pids)
    if limit[1] == resource.RLIM_INFINITY:
        assert spent() == {"work": 30}
    else:  # there is no room for the exec mark unless the collector may raise a hard limit
        assert_counted_or_explained({"work": 30}, "after their start")


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.privileged
def test_exec_mark_of_a_killed_collector_is_cleared_by_the_next(processes):
    puppet = Puppet(processes, parent_puppet())
    before = resource.prlimit(puppet.pid, RLIMIT_LOCKS)
    Collector(processes, puppet.pid).kill()
    puppet.ask("child", "vfork 1 exit")
    with Collector(processes, puppet.pid):
        puppet.ask("child", "vfork 20 exit")
    assert resource.prlimit(puppet.pid, RLIMIT_LOCKS) == before
    assert spent() == {"work": 200}


def test_descendants_without_notes_are_left_out(recorded):
    program, plain = parent_puppet(), build("echo.c", compilers=CLANG, name="plain")
    with recorded(program, wrapper=["sh", "-c", f'{plain} 0 </dev/null >/dev/null && exec "$0"']) as puppet:
        puppet.ask("child", "shell 2 exit")
    assert {row["process_name"] for row in report("process")} == {"program"}
