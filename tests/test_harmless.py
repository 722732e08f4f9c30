"""Whatever happens to the collector, the recorded process goes on as it would have, and ends up dormant."""

import random
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import machine
from harness.commands import DBMBPF, TIME_SCALE, build, column, document, error_of, launcher, run, spent
from harness.live import Collector, Puppet, stopped, wait_until
from harness.scenes import assert_counted_or_explained, in_vm, kilobytes, notices, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

MODES = [[], ["--mode", "sampled", "--overhead", "20"], ["--every", "3"], ["--all-code"]]
LONGEST_START = 0.4 * TIME_SCALE  # about twice as long as an attach takes


def busy_puppet(processes, launcher=()):
    """Its threads fork, load a library and start threads. It aborts if a result changes or a child fails."""
    program, library = puppet_with("busy_threads.c"), plugin("reloaded")
    puppet = Puppet(processes, program, launcher)
    puppet.ask("start", library)
    return puppet


def mappings_and_files(pid):
    return len(Path(f"/proc/{pid}/maps").read_text().splitlines()), sorted(Path(f"/proc/{pid}/fd").iterdir())


def assert_unharmed(puppet):
    puppet.ask("progress")
    assert not puppet.is_counting()


def start_attaching(processes, puppet, chance):
    """Returns at a random moment, which may be before the attach is complete."""
    collector = processes.start(DBMBPF, "record", "-p", puppet.pid, *chance.choice(MODES))
    time.sleep(chance.uniform(0, LONGEST_START))
    return collector


def assert_can_be_recorded(processes, puppet):
    with Collector(processes, puppet.pid):
        puppet.ask("work", 3)
    assert spent()["work"] == 30
    puppet.ask("stop")
    puppet.finish()


@pytest.mark.privileged
@pytest.mark.parametrize("epoch", [2, 7])
def test_collector_was_killed_after_it_had_written_only_a_gate(processes, epoch):
    program = build("puppet.c", "-O2", "-no-pie")
    [gate] = [
        line.split()[0] for line in run("nm", program).stdout.splitlines() if line.endswith(" __dbmbpf_gate")
    ]
    puppet = Puppet(processes, program)
    with Path(f"/proc/{puppet.pid}/mem").open("r+b", buffering=0) as memory:
        memory.seek(int(gate, 16) + 4)
        memory.write(epoch.to_bytes(4, "little"))
    puppet.ask("work", 1)
    with Collector(processes, puppet.pid):
        puppet.ask("work", 3)
    assert spent() == {"work": 30}


@pytest.mark.privileged
@pytest.mark.parametrize("times", [in_vm(3), 25])
def test_attached_collector_is_killed_at_random_moments(processes, times):
    puppet, chance = busy_puppet(processes), random.Random(times)
    for _ in range(times):
        collector = start_attaching(processes, puppet, chance)
        if chance.random() < 0.3:  # while it detaches
            collector.send_signal(signal.SIGTERM)
            time.sleep(chance.uniform(0, 0.05))
        collector.kill()
        assert collector.wait() in (0, -signal.SIGKILL, -signal.SIGTERM)
        assert_unharmed(puppet)
    assert_can_be_recorded(processes, puppet)


@pytest.mark.privileged
@pytest.mark.slow
def test_attached_collector_is_stopped_at_random_moments(processes):
    puppet, chance = busy_puppet(processes), random.Random(1)
    for afterwards in [signal.SIGCONT, signal.SIGKILL] * 3:
        collector = start_attaching(processes, puppet, chance)
        collector.send_signal(signal.SIGSTOP)
        puppet.ask("progress")
        collector.send_signal(afterwards)
        puppet.ask("progress")
        collector.send_signal(signal.SIGTERM)
        assert collector.wait() in (0, -signal.SIGKILL, -signal.SIGTERM)
        assert_unharmed(puppet)
    assert_can_be_recorded(processes, puppet)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
@pytest.mark.parametrize("seed", range(4))
def test_launching_collector_is_killed_or_stopped_at_a_random_moment(processes, number, seed):
    puppet = busy_puppet(processes, launcher())
    time.sleep(random.Random(seed).uniform(0, LONGEST_START))
    puppet.process.send_signal(number)
    for _ in range(20):
        puppet.ask("progress")
    puppet.process.kill()
    puppet.process.wait()
    assert_unharmed(puppet)
    puppet.ask("stop")


def test_stopped_collector_loses_nothing_in_silence(recorded):
    with recorded(puppet_with("children.c")) as puppet:
        puppet.ask("work", 1)
        with stopped(recorded.collector):
            puppet.ask("work", 20)
            puppet.ask("child", "fork 300 _exit")
            puppet.ask("child", "vfork 4000 _exit")
    assert spent("process")[str(puppet.pid)] == 210
    assert_counted_or_explained({"work": 43_210}, "process|child")


@pytest.mark.privileged
@pytest.mark.slow
def test_many_recordings_under_load_leave_nothing_behind(processes):
    puppet, chance = busy_puppet(processes), random.Random(2)
    left = []
    for cycles in [6, 24]:
        for entries in range(1, cycles + 1):
            options = chance.choice(MODES)
            with Collector(processes, puppet.pid, *options):
                puppet.ask("work", entries)
                puppet.ask("progress")
            assert column("entries", "region")["work"] == entries
            assert_unharmed(puppet)
        puppet.ask("stop")
        left.append((mappings_and_files(puppet.pid), kilobytes(puppet.pid, "VmRSS")))
        puppet.ask("start", Path("reloaded.so").resolve())
    [((maps_before, files_before), memory_before), ((maps, files), memory)] = left
    assert files == files_before
    assert maps <= maps_before + 8  # stacks and heaps that libc keeps
    assert memory - memory_before < 8 << 10


@pytest.mark.privileged
def test_collectors_that_start_together_do_not_both_win(processes):
    puppet = Puppet(processes, build("puppet.c"))
    command = [DBMBPF, "record", "-p", puppet.pid]
    rivals = {
        name: processes.start(*command, "-o", name, "--ready-file", f"{name}.ready", stderr=subprocess.PIPE)
        for name in "abc"
    }
    while not all(
        rival.poll() is not None or Path(f"{name}.ready").exists() for name, rival in rivals.items()
    ):
        time.sleep(0.005)
    [winner] = [name for name in rivals if Path(f"{name}.ready").exists()]
    puppet.ask("work", 2)
    rivals[winner].terminate()
    for name, rival in rivals.items():
        assert name == winner or "already" in rival.stderr.read()
        assert rival.wait() == (0 if name == winner else 1)
    assert spent("region", winner) == {"work": 20}


@pytest.mark.privileged
@pytest.mark.kernel
def test_collectors_of_two_processes_of_one_program(processes):
    program = build("puppet.c")
    one, two = Puppet(processes, program), Puppet(processes, program)
    with Collector(processes, one.pid, "-o", "one.data"):
        second = Collector(processes, two.pid)
        one.ask("work", 1)
        two.ask("work", 20)
        second.kill()
        wait_until(lambda: not two.is_counting(), two.process)  # though the file still has uprobes
        one.ask("work", 300)
    assert spent("process", "one.data") == {str(one.pid): 3010}


@pytest.mark.privileged
def test_second_collector_on_a_child_of_the_first_ones_process(processes):
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, puppet.pid):
        child = puppet.ask("in-child")
        puppet.ask("work", 1)
        assert "already" in error_of(DBMBPF, "record", "-p", child, "-o", "second.data", "-d", "1")
        puppet.ask("work", 20)
    assert spent() == {"work": 210}


class Bpftrace:
    """Prints the puppet's passes through both probes."""

    def __init__(self, processes, puppet):
        machine.need("bpftrace", "bpftrace", "-e", "interval:ms:1 { exit(); }")
        script = 'interval:ms:20 /!@said/ { @said = 1; printf("attached\\n"); }'
        for probe in ["enter", "exit"]:
            in_region = f"/pid == {puppet.pid} && arg0 != 0/"
            script += f' usdt:{puppet.module}:dbmbpf:{probe} {in_region} {{ printf("{probe}\\n"); }}'
        command = ["bpftrace", "-q", "-B", "line", "-p", puppet.pid, "-e", script]
        self.process = processes.start(*command, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == "attached\n"

    def await_one_execution(self):
        """Each processor has its own buffer, so the order may change."""
        assert {self.process.stdout.readline() for _ in range(2)} == {"enter\n", "exit\n"}

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.mark.privileged
def test_bpftrace_comes_and_goes_during_a_recording(processes):
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, puppet.pid):
        bpftrace = Bpftrace(processes, puppet)
        puppet.ask("work", 1)
        bpftrace.await_one_execution()
        bpftrace.stop()
        puppet.ask("work", 20)
    assert not puppet.is_counting()
    assert spent() == {"work": 210}


@pytest.mark.privileged
def test_recordings_come_and_go_under_bpftrace(processes):
    puppet = Puppet(processes, build("puppet.c"))
    bpftrace = Bpftrace(processes, puppet)
    assert not puppet.is_counting()
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
    assert not puppet.is_counting()
    assert spent() == {"work": 10}
    bpftrace.await_one_execution()
    bpftrace.stop()
    puppet.finish()


@pytest.mark.privileged
def test_collector_is_killed_while_bpftrace_holds_the_semaphore(processes):
    puppet = Puppet(processes, build("puppet.c"))
    bpftrace = Bpftrace(processes, puppet)
    collector = Collector(processes, puppet.pid)
    puppet.ask("work", 1)
    collector.kill()
    wait_until(lambda: not puppet.is_counting(), puppet.process)
    bpftrace.stop()
    assert not puppet.is_counting()
    puppet.finish()


@pytest.mark.parametrize("limit", ["-v 20000", "-v 100000", "-v 1000000", "-f 0", "-f 40000", "-n 4"])
def test_process_with_little_or_no_room_for_counters(recorded, limit):
    wrapper = ["sh", "-c", f'ulimit {limit}; exec "$0"']
    with recorded(build("puppet.c"), wrapper=wrapper, may_fail=True) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-child", 20)
        puppet.ask("work", 300)
    if limit == "-v 1000000":
        assert spent() == {"work": 3210}
    assert_counted_or_explained({"work": 3210}, "memory|room|limit|descriptor", recorded.messages)


@pytest.mark.privileged
@pytest.mark.parametrize(
    "limit",
    [resource.RLIMIT_AS, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE],
    ids=["as", "fsize", "nofile"],
)
def test_process_can_be_recorded_once_its_limit_is_lifted(processes, limit):
    puppet = Puppet(processes, build("puppet.c"))
    before = resource.prlimit(puppet.pid, limit)
    resource.prlimit(puppet.pid, limit, (0, before[1]))
    with Path("messages").open("w") as log:
        collector = Collector(processes, puppet.pid, may_refuse=True, stderr=log)
    puppet.ask("work", 1)
    assert not puppet.is_counting()
    collector.stop(statuses=(0, 1))
    assert_counted_or_explained({"work": 10}, "memory", Path("messages").read_text())

    resource.prlimit(puppet.pid, limit, before)
    with Collector(processes, puppet.pid):
        puppet.ask("work", 20)
    assert spent() == {"work": 200}


def test_threads_that_find_no_room_are_in_the_report(recorded):
    wrapper = ["sh", "-c", 'ulimit -f 65536; exec "$0"']
    with recorded(puppet_with("many_threads.c"), wrapper=wrapper) as puppet:
        puppet.ask("at-once", 300)
    counted = spent()["work"] // 10
    assert 0 < counted < 300
    # A thread may get room for itself, and then lose the race for that of its region.
    lost = re.findall(r"(?:threads not counted|region entries counted towards).*: (\d+)", notices("loss"))
    assert sum(map(int, lost)) == 300 - counted
    assert not document("report")["recording"]["counted_exactly"]


@pytest.mark.privileged
@pytest.mark.parametrize("when", ["before", "during"])
def test_process_that_locks_its_memory_does_not_fill_the_arena(recorded, when):
    """Should it fill the arena, the limit on its address space keeps the damage to a gigabyte."""
    wrapper = ["sh", "-c", 'ulimit -v 8000000; exec "$0"']
    with recorded(
        build("puppet.c"), wrapper=wrapper, before=[("lock-memory",)] * (when == "before")
    ) as puppet:
        puppet.ask("work", 1)
        assert puppet.ask("lock-memory") == 0
        puppet.ask("work-in-new-thread", 20)
        assert kilobytes(puppet.pid, "RssShmem") < 64 << 10
    assert spent() == {"work": 210}
