"""Wall time of record --trace over a plain build's, beside cachegrind's, and the size of the trace."""

import os
import resource
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from benchmark import builds
from benchmark.ratios import Ratio
from benchmark.recipe import CPUS, Compiler, Program
from benchmark.shell import OWN, RECORD_ANNOTATED, BenchError, Command, print_row
from benchmark.tools import timed, tool
from benchmark.truth import report

RECORDING = "trace.data"
RECORD: Command = [*RECORD_ANNOTATED, "--trace", "--max-size", "20G", "-o", RECORDING]
WIDTH = 12
LEGEND = """\
trace       record --trace, from its start until the recording is synced to the disk
bursts      the same, with --trace-window 1M:99M
cachegrind  valgrind --tool=cachegrind --cache-sim=yes
target      under the column before, the program's CPU time,
collector   and that of dbmbpf
bytes       of the whole recording of trace, for each load and store

Over the plain build's wall time, or CPU time: medians of {turns} turns. Wall times need a quiet machine.
"""


@dataclass(frozen=True)
class Way:
    name: str
    compiler: Compiler
    outer: Command = field(default_factory=list)
    inner: Command = field(default_factory=list)


PLAIN = Way("plain", builds.PLAIN)
TRACE = Way("trace", builds.TRACING, outer=[*RECORD, "--"])
BURSTS = Way("bursts", builds.TRACING, outer=[*RECORD, "--trace-window", "1M:99M", "--"])
CACHEGRIND = Way(
    "cachegrind",
    builds.PLAIN,
    inner=["valgrind", "--tool=cachegrind", "--cache-sim=yes", f"--cachegrind-out-file={os.devnull}"],
)


@dataclass(frozen=True)
class Cost:
    wall: float
    target: float
    collector: float
    output: bytes


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(way: Way, program: Program, share: float, folder: Path) -> Cost:
    alone = builds.run_of(program, builds.executable(program, way.compiler), share)
    (folder / RECORDING).unlink(missing_ok=True)
    start, before = time.monotonic(), children_seconds()
    usage = timed(builds.Run(alone.launcher, [*way.inner, *alone.command]), CPUS, way.outer, folder)
    if way.outer:
        with (folder / RECORDING).open("rb") as file:
            os.fsync(file.fileno())
    wall = time.monotonic() - start
    return Cost(wall, usage.seconds, children_seconds() - before - usage.seconds, usage.output)


def bytes_per_reference(recording: Path) -> float:
    with closing(sqlite3.connect(f"{recording.as_uri()}?immutable=1", uri=True)) as database:
        (ending,) = database.execute("SELECT ending FROM info").fetchone()
        losses = database.execute("SELECT name FROM losses WHERE name LIKE '%trace%'").fetchall()
    if losses or "exited" not in ending:
        raise BenchError(f"the trace is incomplete: {ending}, with the losses {losses}")
    references = sum(
        int(row["loads"] or 0) + int(row["stores"] or 0) for row in report(recording, "function")
    )
    return recording.stat().st_size / references


def figures_of(program: Program, ways: list[Way], turns: int, share: float) -> list[float]:
    costs: dict[str, list[Cost]] = defaultdict(list)
    size = 0.0
    with tempfile.TemporaryDirectory(dir=OWN) as name:
        folder = Path(name)
        folder.chmod(0o777)  # under sudo, dbmbpf record runs its command as the invoking user
        for way in [PLAIN, *ways] * turns:
            costs[way.name].append(measure(way, program, share, folder))
            if costs[way.name][-1].output != costs[PLAIN.name][-1].output:
                raise BenchError(f"{program.name}, {way.name}: it does not print what the plain build does")
            if way is TRACE:
                size = bytes_per_reference(folder / RECORDING)
    walls, seconds = [cost.wall for cost in costs[PLAIN.name]], [cost.target for cost in costs[PLAIN.name]]
    figures = []
    for way in ways:
        own = costs[way.name]
        figures.append(Ratio.of([cost.wall for cost in own], walls).median)
        if way.outer:
            figures.append(Ratio.of([cost.target for cost in own], seconds).median)
            figures.append(Ratio.of([cost.collector for cost in own], seconds).median)
    return [*figures, size]


def print_figures(name: str, figures: list[float]) -> None:
    print_row(name, *(f"{figure:.3f}" for figure in figures), width=WIDTH)


def main(programs: list[Program], turns: int, seconds: float, no_cachegrind: bool) -> bool:
    ways = [TRACE, BURSTS] if no_cachegrind else [TRACE, BURSTS, CACHEGRIND]
    builds.build_all(programs, [builds.PLAIN, builds.TRACING])
    tool("stopwatch")
    print(LEGEND.format(turns=turns))
    names = [
        name for way in ways for name in ([way.name, "target", "collector"] if way.outer else [way.name])
    ]
    print_row("", *names, "bytes", width=WIDTH)
    rows = []
    for program in programs:
        rows.append(figures_of(program, ways, turns, seconds))
        print_figures(program.name, rows[-1])
    print_figures("geomean", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])
    print_figures("worst", [max(column) for column in zip(*rows, strict=True)])
    return True
