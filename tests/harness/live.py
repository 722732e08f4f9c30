"""Processes that a test steers while they run, and ways to wait for them, however slow they are."""

import contextlib
import functools
import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

from elftools.elf.elffile import ELFFile

from harness.commands import ANNOTATED, DBMBPF, done_building, launcher

SHORTEST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.002, 0.1


def wait_until(condition, process):
    """Polls for something that the process is to bring about. Pytest's time limit ends a hang.

    The pauses grow, since many conditions run a report, and would otherwise take a whole processor.
    """
    pause = SHORTEST_POLL_SECONDS
    while not (result := condition()):
        assert process.poll() is None, f"{process.args} ended early, with {process.returncode}"
        time.sleep(pause)
        pause = min(1.5 * pause, LONGEST_POLL_SECONDS)
    return result


def doubling(first):
    """Durations or amounts of work, for a test that tries again with more if the machine needs that."""
    return (first * 2**attempt for attempt in itertools.count())


@contextlib.contextmanager
def stopped(process):
    """Keeps a child of the test stopped. Sending SIGSTOP is not enough: its threads run on for a while."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def twin_addresses(module):
    """The range of addresses that the twins take, counted from the start of the module."""
    with module.open("rb") as file:
        elf = ELFFile(file)
        start = min(segment["p_vaddr"] for segment in elf.iter_segments("PT_LOAD"))
        twins = elf.get_section_by_name(".dbmbpf.text")
        return range(twins["sh_addr"] - start, twins["sh_addr"] - start + twins["sh_size"])


class Puppet:
    """programs/puppet.c, started directly or after a prefix such as `launcher()`."""

    def __init__(self, processes, program, prefix=(), module=None, **popen_options):
        self.module = module or program
        self.process = processes.start(
            *prefix, program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen_options
        )
        self.pid = self.ask("pid")

    @functools.cached_property
    def twins(self):
        return twin_addresses(self.module)

    def ask(self, command, number=0):
        """Returns the answer, once the puppet has done the command. `number` may be any text."""
        print(command, number, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the program ended instead of answering '{command}'"
        return int(answer)

    def repeat_until(self, condition, command, number=0):
        """Gives the command at least once. Returns how often."""
        times = 0
        while not times or not condition():
            self.ask(command, number)
            times += 1
        return times

    def cpu_seconds(self):
        """The time that all its threads have run in user mode. Timer ticks go by this clock too."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) / os.sysconf("SC_CLK_TCK")

    def is_counting(self, command="where"):
        """Whether the command, which must answer with the place where it ran, ran in a twin."""
        return self.ask(command) in self.twins

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


def launch_with_duration(processes, program, *options, **popen_options):
    """A puppet under `record -d`, with a duration that is short, but long enough for it to be counted."""
    for seconds in doubling(0.2):
        puppet = Puppet(processes, program, launcher(*ANNOTATED, *options, "-d", seconds), **popen_options)
        if puppet.is_counting():
            break
        puppet.process.communicate()
    return puppet


class Collector:
    """`dbmbpf record -p`, attached once this is constructed. Leaving a `with` block stops it.

    With no PID, the options say what to record.
    """

    def __init__(self, processes, pid, *options, wrapper=(), may_refuse=False, **popen_options):
        ready = Path("ready")
        ready.unlink(missing_ok=True)
        command = [*wrapper, DBMBPF, "record", *(["-p", pid] if pid else []), "--ready-file", ready, *options]
        self.process = processes.start(*command, **popen_options)
        while not ready.exists() and self.process.poll() is None:
            time.sleep(0.005)
        assert may_refuse or ready.exists(), f"{command} ended early, with {self.process.returncode}"

    def stop(self, number=signal.SIGINT, statuses=(0,)):
        self.process.send_signal(number)
        assert self.process.wait() in statuses

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if not error_type:
            self.stop()


class Processes:
    """Starts processes, and ends them with their children when the test is over."""

    def __init__(self):
        self.started = []

    def start(self, *command, **options):
        done_building()
        options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(
            [str(word) for word in command], text=True, start_new_session=True, **options
        )
        self.started.append(process)
        return process

    def end_all(self):
        for process in reversed(self.started):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with process:  # closes its pipes, which also ends a puppet that outlived its launcher
                pass
