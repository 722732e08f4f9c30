"""The same output as the plain build: dormant, counted, and while attached and detached over and over."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmark import builds
from benchmark.programs import PROGRAMS, kernel
from benchmark.recipe import Program
from benchmark.shell import DBMBPF, BenchError, Command, print_row, recorded, run

ATTACHED_SECONDS = "0.02"
LONGER_RUN = 5  # times the usual rounds, so that one run lasts for many cycles

# The last one forks and starts threads, and one run of it lasts for all the cycles.
CHOICES = [*PROGRAMS, kernel("threads.c", rounds=200)]


def attach_once(target: "subprocess.Popen[bytes]", recording: Path) -> bool:
    """Whether the target was there from before the attach until after the detach."""
    try:
        run([DBMBPF, "record", "-o", recording, "-d", ATTACHED_SECONDS, "-p", str(target.pid)])
    except BenchError:
        if target.poll() is None:
            raise
    return target.poll() is None


def survives_attaching(command: Command, expected: bytes, recording: Path, cycles: int) -> bool:
    while cycles > 0:
        with (
            tempfile.TemporaryFile() as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as target,
        ):
            before = cycles
            while cycles > 0 and attach_once(target, recording):
                cycles -= 1
            target.communicate()
            output.seek(0)
            if target.returncode or output.read() != expected:
                return False
            if cycles == before:
                raise BenchError(f"{command[0]} ended before one attach and detach were over")
    return True


def main(programs: list[Program], cycles: int) -> bool:
    if os.geteuid() != 0:
        raise BenchError("attaching needs root: run this with sudo")
    plain = builds.commands(programs, builds.PLAIN, LONGER_RUN)
    annotated = builds.commands(programs, builds.ANNOTATED, LONGER_RUN)
    print_row("", "dormant", "counted", f"attached {cycles} times")
    all_same = True
    for program in programs:
        expected, command, recording = run(plain[program]), annotated[program], builds.recording_of(program)
        same = [
            run(command) == expected,
            run(recorded(command, recording)) == expected,
            survives_attaching(command, expected, recording, cycles),
        ]
        print_row(program.name, *("same" if each else "DIFFERENT" for each in same))
        all_same &= all(same)
    return all_same
