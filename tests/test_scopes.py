"""`record --cgroup` and `record -a` find every annotated process in their scope, and record no others.

A forked child is counted from its start. A new program is joined a moment later, and the report says so.
"""

import os
import resource
import time
from pathlib import Path

import pytest

from harness import machine
from harness.commands import (
    CLANG,
    DBMBPF,
    build,
    column,
    document,
    done_building,
    error_of,
    parse_csv,
    report,
    run,
    spent,
)
from harness.live import Collector, Puppet, wait_until
from harness.machine import NEW_PIDS, RLIMIT_LOCKS
from harness.scenes import (
    INCLUDE,
    assert_counted_or_explained,
    by_pid,
    innermost,
    notices,
    plugin,
    puppet_with,
)

pytestmark = [pytest.mark.privileged, pytest.mark.modules("annotated")]

EXACT = ["--mode", "exact"]


class Cgroup:
    """Made below this process's own, when it is first used."""

    def __init__(self, name):
        self.name = name
        self.made = []

    def path(self, inner=""):
        done_building()
        top = machine.own_cgroup() / self.name
        for path in [top, top / inner]:
            if not path.exists():
                path.mkdir()
                self.made.append(path)
        return top / inner

    def wrapper(self, inner=""):
        return ["sh", "-ec", f'echo $$ >{self.path(inner)}/cgroup.procs; exec "$@"', "sh"]

    def remove(self):
        for path in reversed(self.made):
            (path / "cgroup.kill").write_text("1")
            while "populated 1" in (path / "cgroup.events").read_text():
                time.sleep(0.005)
            path.rmdir()


@pytest.fixture
def cgroup():
    own = Cgroup(f"dbmbpf-test-{os.getpid()}")
    yield own
    own.remove()


class Scope:
    """Either kind, with a way to start a process in it."""

    def __init__(self, processes, cgroup):
        self.processes, self.cgroup = processes, cgroup

    def wrapper(self):
        return self.cgroup.wrapper() if self.cgroup else []

    def start(self, program, wrapper=(), **options):
        return Puppet(self.processes, program, [*self.wrapper(), *wrapper], **options)

    def record(self, *options, **popen_options):
        where = ["--cgroup", self.cgroup.path()] if self.cgroup else ["-a"]
        return Collector(self.processes, None, *where, *options, **popen_options)


@pytest.fixture(params=["cgroup", pytest.param("all", marks=pytest.mark.whole_system)])
def scope(request, processes, cgroup):
    return Scope(processes, cgroup if request.param == "cgroup" else None)


def recorded_pids():
    return {int(row["process"]) for row in report("process")}


def await_counting(puppet, command="where"):
    wait_until(lambda: puppet.is_counting(command), puppet.process)


@pytest.mark.kernel
def test_existing_and_later_processes_and_no_plain_ones(scope):
    program, other = puppet_with("children.c"), build("puppet.c", "-O0", name="other")
    plain = puppet_with("children.c", compilers=CLANG, name="plain")
    existing, bystander = scope.start(program), scope.start(plain)
    with scope.record(*EXACT):
        later = scope.start(other)
        await_counting(later)
        existing.ask("work", 1)
        later.ask("work", 20)
        forked = existing.ask("child", "fork 300 _exit")
        spawned = existing.ask("child", "shell 0 obey")
        await_counting(existing)
        existing.ask("work", 4000)
        existing.ask("leave")
        bystander.ask("child", "vfork 50000 exit")
        later.finish()
    assert spent("process") == by_pid({existing.pid: 10, later.pid: 200, forked: 3000, spawned: 40_000})
    assert recorded_pids() == {existing.pid, later.pid, forked, spawned}
    assert not existing.is_counting()


def test_targets_of_existing_and_later_processes(scope):
    program = build("puppet.c")
    existing = scope.start(program)
    with scope.record(*EXACT, "--cti"):
        later = scope.start(program)
        await_counting(later)
        existing.ask("work", 1)
        later.ask("work", 2)
    rows = parse_csv(run(DBMBPF, "cti", "--by", "site", "--format", "csv").stdout)
    assert [(row["traced"], row["repeats"]) for row in rows if row["kind"] == "indirect_call"] == [
        ("30", "28")
    ]


def test_scope_that_is_empty_at_first(scope):
    program = build("puppet.c")
    with scope.record(*EXACT):
        puppet = scope.start(program)
        await_counting(puppet)
        puppet.ask("work", 2)
        puppet.finish()
    assert spent("process") == by_pid({puppet.pid: 20})


def test_new_program_that_lives_a_moment_is_not_lost_in_silence(scope):
    program = build("puppet.c")
    with Path("messages").open("w") as log:
        collector = scope.record(*EXACT, stderr=log)
    run(*scope.wrapper(), program, input="work 2\n")
    collector.stop(statuses=(0, 1))
    assert_counted_or_explained({"work": 20}, "joined", Path("messages").read_text())


def test_plain_process_that_loads_its_first_annotated_library(scope):
    program, library = puppet_with("loader.c", compilers=CLANG), plugin("late")
    puppet = scope.start(program, module=library)
    with scope.record(*EXACT):
        puppet.ask("load", library)
        await_counting(puppet, "call")
        puppet.ask("call", 7)
    assert spent()["late"] == 7


def test_process_in_a_container(scope):
    program = build("puppet.c")
    machine.need("PID namespaces", *NEW_PIDS, "true")
    with scope.record(*EXACT):
        puppet = scope.start(program, NEW_PIDS)
        await_counting(puppet)
        puppet.ask("work", 2)
    assert spent("process") == by_pid({innermost(puppet.process.pid): 20})


def test_default_mode_is_sampled_and_entries_are_exact(scope):
    puppet = scope.start(puppet_with("sampled_work.c"))
    with scope.record():
        puppet.ask("rounds", 50)
    assert document("report")["recording"]["mode"] == "sampled"
    assert column("entries", "region") == dict.fromkeys(["request", "compute", "stream"], 350)


def test_limits_of_plain_processes_are_as_they_were(scope):
    plain = build("puppet.c", "-O2", INCLUDE, compilers=CLANG, name="plain")
    annotated = scope.start(build("puppet.c"))
    before = resource.prlimit(0, RLIMIT_LOCKS)
    existing = scope.start(plain)
    with scope.record():
        later = scope.start(plain)
        annotated.ask("work", 1)
    for pid in [0, existing.pid, later.pid, annotated.pid]:
        assert resource.prlimit(pid, RLIMIT_LOCKS) == before


def test_process_that_another_collector_has_is_left_to_it(scope, processes):
    program = build("puppet.c")
    taken, free = scope.start(program), scope.start(program)
    with Collector(processes, taken.pid, "-o", "first.data"):
        with scope.record(*EXACT):
            taken.ask("work", 1)
            free.ask("work", 20)
        taken.ask("work", 300)
    assert spent("process", "first.data") == by_pid({taken.pid: 3010})
    assert spent("process") == by_pid({free.pid: 200})
    assert "record" in notices("loss")


def test_killed_collector_leaves_all_dormant(scope):
    program = puppet_with("children.c")
    existing = scope.start(program)
    collector = scope.record(*EXACT)
    later = scope.start(program)
    await_counting(later)
    collector.kill()
    existing.ask("child", "vfork 1 obey")
    assert not any(puppet.is_counting() for puppet in [existing, later, scope.start(program)])


def test_cgroup_takes_those_below_it_and_none_outside(processes, cgroup):
    program = puppet_with("children.c")
    inner, below = (Puppet(processes, program, cgroup.wrapper(name)) for name in ["inner", "inner/below"])
    strangers = [Puppet(processes, program), Puppet(processes, program, cgroup.wrapper("inner-not"))]
    with Collector(processes, None, "--cgroup", cgroup.path("inner"), *EXACT):
        strangers.append(Puppet(processes, program, cgroup.wrapper()))
        inner.ask("work", 1)
        below.ask("work", 20)
        for stranger in strangers:
            stranger.ask("work", 300)
            stranger.ask("child", "vfork 300 exit")
            assert not stranger.is_counting()
    assert spent("process") == by_pid({inner.pid: 10, below.pid: 200})
    assert recorded_pids() == {inner.pid, below.pid}


def test_process_moved_into_the_cgroup(processes, cgroup):
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, None, "--cgroup", cgroup.path(), *EXACT):
        puppet.ask("work", 1)
        (cgroup.path() / "cgroup.procs").write_text(str(puppet.pid))
        await_counting(puppet)
        puppet.ask("work", 20)
    assert spent() == {"work": 200}


@pytest.mark.parametrize("path", ["absent", ".", "/dev/null"])
def test_path_that_is_no_cgroup(path):
    message = error_of(DBMBPF, "record", "-d", "1", "--cgroup", Path(path).resolve())
    assert str(Path(path).resolve()) in message
    assert "cgroup" in message
    assert not Path("dbmbpf.data").exists()


def test_two_scopes_at_once_are_refused(processes, cgroup):
    puppet = Puppet(processes, build("puppet.c"))
    for other in [["-p", puppet.pid], ["--", "./program"]]:
        assert "--cgroup" in run(DBMBPF, "record", "--cgroup", cgroup.path(), *other, status=2).stderr
