"""What counting all modules costs unmodified programs: time beside the peers, the start, and memory.

Set DRRUN to DynamoRIO's drrun to have a column for drpoints.
"""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.installed import FIXED_SEEDS, INSTALLED, Installed, cc1plus, made
from benchmark.ratios import Ratio, geometric_mean
from benchmark.shell import DBMBPF, OWN, BenchError, Command, print_row, run

WIDTH = 16
NOBODY = 65534
START_TURNS = 9
CALLGRIND_SECONDS = 0.3
MEGABYTE = 1e6


@dataclass(frozen=True)
class Scratch:
    """A folder with a cache of its own. Everything runs without privileges, as most launches do."""

    folder: Path

    def counted(self, command: Command) -> Command:
        return [DBMBPF, "record", "--modules", "all", "-o", self.folder / "whole.data", "--", *command]

    def empty_cache(self) -> None:
        shutil.rmtree(self.folder / "dbmbpf", ignore_errors=True)

    def settings(self) -> dict[str, str]:
        return FIXED_SEEDS | {"XDG_CACHE_HOME": str(self.folder)}

    def wall_time(self, command: Command) -> tuple[float, bytes]:
        start = time.perf_counter()
        output = run([*without_privileges(), *command], self.folder, self.settings())
        return time.perf_counter() - start, output


def without_privileges() -> Command:
    dropping: Command = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return dropping if os.geteuid() == 0 else []


def under_drpoints(command: Command) -> Command:
    return [os.environ["DRRUN"], "-t", "drpoints", "-out_bbv_file", "drpoints.bbv", "--", *command]


def under_callgrind(command: Command) -> Command:
    return ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out", *command]


def time_pair(scratch: Scratch, command: Command, wrap: Callable[[Command], Command]) -> tuple[float, float]:
    """The plain and the wrapped run, one after the other in a random order."""
    commands = [command, wrap(command)]
    results = {index: scratch.wall_time(commands[index]) for index in random.sample(range(2), 2)}
    if results[0][1] != results[1][1]:
        raise BenchError(f"{commands[1]} does not print what the plain run does")
    return results[0][0], results[1][0]


def print_speed(scratch: Scratch, programs: list[Installed], turns: int, seconds: float, peers: bool) -> None:
    columns = {"dbmbpf": (scratch.counted, turns, seconds)}
    if peers and "DRRUN" in os.environ:
        columns["drpoints"] = (under_drpoints, 1, seconds)
    if peers:
        columns["callgrind"] = (under_callgrind, 1, CALLGRIND_SECONDS)
    print("Wall time over the plain run's, until the tool has ended, with a warm cache.")
    print_row("", "plain, s", *columns, width=WIDTH)
    ratios: dict[str, list[Ratio]] = defaultdict(list)
    for program in programs:
        plain, _ = time_pair(scratch, program.lasting(seconds), scratch.counted)
        for name, (wrap, count, length) in columns.items():
            pairs = [time_pair(scratch, program.lasting(length), wrap) for _ in range(count)]
            ratios[name].append(Ratio.of([pair[1] for pair in pairs], [pair[0] for pair in pairs]))
        print_row(program.name, f"{plain:.2f}", *(str(ratios[name][-1]) for name in columns), width=WIDTH)
    print_row("geomean", "", *(str(geometric_mean(ratios[name])) for name in columns), width=WIDTH)


def print_starts(scratch: Scratch) -> None:
    starts: dict[str, Command] = {
        "gzip": ["gzip", "-nc", os.devnull, "-f"],
        "sqlite": ["sqlite3", ":memory:", "SELECT 1"],
        "python": ["/usr/bin/python3", "-c", "pass"],
        "cc1plus": [cc1plus(), "-quiet", "-O2", os.devnull, "-o", "-"],
        "compiling": next(each for each in INSTALLED if each.name == "cc1plus").command(1),
    }
    print("\nSeconds that a warm cache adds to a plain run, and that a cold one adds to that.")
    print_row("", "plain", "warm", "cold", width=WIDTH)
    for name, command in starts.items():
        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(3 if name == "compiling" else START_TURNS):
            scratch.empty_cache()
            times["cold"].append(scratch.wall_time(scratch.counted(command))[0])
            times["warm"].append(scratch.wall_time(scratch.counted(command))[0])
            times["plain"].append(scratch.wall_time(command)[0])
        plain, warm, cold = (statistics.median(times[kind]) for kind in ("plain", "warm", "cold"))
        print_row(name, f"{plain:.3f}", f"{warm - plain:+.3f}", f"{cold - warm:+.3f}", width=WIDTH)


def proportional_bytes(pid: int) -> int:
    """Of a process and its descendants, with each shared page counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return own + sum(proportional_bytes(int(child)) for child in children)


def peak_bytes(scratch: Scratch, command: Command) -> int:
    peak = 0
    with subprocess.Popen(
        [*without_privileges(), *command],
        cwd=scratch.folder,
        env=os.environ | scratch.settings(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            peak = max(peak, proportional_bytes(process.pid))
    return peak


def print_memory(scratch: Scratch) -> None:
    source = made("templates.cpp", "clang++-15", "-E", "-P")
    compiling: Command = ["clang++-15", "-x", "c++-cpp-output", "-S", "-o", "-"]
    jobs: dict[str, Command] = {
        "--version": ["clang++-15", "--version"],
        "-O0": [*compiling, "-O0", source],
        "-O2": [*compiling, "-O2", source],
    }
    print("\nMegabytes for clang, from an empty cache. Peaks are of all processes together, dbmbpf's too.")
    print_row("", "plain peak", "counted peak", "cache", "recording", width=WIDTH)
    for name, command in jobs.items():
        scratch.empty_cache()
        sizes = [peak_bytes(scratch, command), peak_bytes(scratch, scratch.counted(command))]
        sizes.append(sum(path.stat().st_size for path in (scratch.folder / "dbmbpf").iterdir()))
        sizes.append((scratch.folder / "whole.data").stat().st_size)
        print_row(name, *(f"{size / MEGABYTE:.1f}" for size in sizes), width=WIDTH)


def main(programs: list[Installed], parts: list[str], turns: int, seconds: float) -> bool:
    with tempfile.TemporaryDirectory(dir=OWN) as name:
        scratch = Scratch(Path(name))
        scratch.folder.chmod(0o777)
        if "speed" in parts:
            print_speed(scratch, programs or INSTALLED, turns, seconds, "peers" in parts)
        if "starts" in parts:
            print_starts(scratch)
        if "memory" in parts:
            print_memory(scratch)
    return True
