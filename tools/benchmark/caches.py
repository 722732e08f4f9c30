"""dbmbpf cachesim beside cachegrind: how fast it simulates, and how close its data misses are."""

import json
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmark import builds
from benchmark.recipe import CPUS, Program
from benchmark.shell import DBMBPF, OWN, RECORD_ANNOTATED, BenchError, Command, print_row
from benchmark.tools import Usage, timed, tool
from benchmark.truth import report

CACHESIM: Command = [DBMBPF, "cachesim", "--format", "json", "-o", "result.json"]
RECORD: Command = [*RECORD_ANNOTATED, "--trace", "--max-size", "20G", "--"]
# Cachegrind has no L2, and one set of caches for all threads.
ONLINE: Command = [*CACHESIM, "--l2", "none", "--cores", "1", "--"]
CACHEGRIND: Command = [
    *[
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=yes",
        "--demangle=no",
    ],
    *["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"],
]
# Valgrind places mappings unlike the kernel, which changes how many lines the heap ever touches.
SAME_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
COPIER = re.compile(r"__mem(cpy|move|set)_")
WIDTH = 12
COLUMNS = ["accesses", "M a second", "online", "cachegrind", "faster", "traced"]
MISS_COLUMNS = ["L1D", "whole", "own", "LLC", "whole", "own"]
LEGEND = """\
M a second  millions of data accesses simulated in a CPU second, from a recording, with the default caches
online      wall time of cachesim -- COMMAND with cachegrind's geometry; wall times need a quiet machine
cachegrind  wall time of valgrind --tool=cachegrind --cache-sim=yes, on the plain build
traced      the share of cachegrind's instructions that is in annotated code
L1D, LLC    data misses, and how far they are from cachegrind's
whole       for the whole process, where the loader and libc add some thousands
own         in the annotated functions, and in memcpy and its kin, even where libc itself calls those
"""


def wall_time(what: builds.Run, outer: Command, folder: Path) -> tuple[float, Usage]:
    start = time.monotonic()
    usage = timed(what, CPUS, outer, folder)
    return time.monotonic() - start, usage


def result_in(folder: Path) -> dict[str, Any]:
    result: dict[str, Any] = json.loads((folder / "result.json").read_text())
    return result


def cachegrind_totals(folder: Path, functions: set[str]) -> tuple[Counter[str], Counter[str]]:
    """Those of the whole process, and of these functions with the copiers."""
    whole, own = Counter[str](), Counter[str]()
    events: list[str] = []
    is_own = False
    for line in (folder / "cachegrind.out").read_text(errors="replace").splitlines():
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("fn="):
            is_own = line[3:] in functions or bool(COPIER.match(line[3:]))
        elif line[:1].isdigit():
            counts = dict(zip(events, map(int, line.split()[1:]), strict=True))
            whole.update(counts)
            own.update(counts if is_own else {})
    return whole, own


def compare_misses(ours: int, level: str, *theirs: Counter[str]) -> list[str]:
    misses = (counts[f"D{level}mr"] + counts[f"D{level}mw"] for counts in theirs)
    return [f"{ours:,}", *(f"{ours / count - 1:+.2%}" if count else "-" for count in misses)]


def from_recording(traced: builds.Run, folder: Path) -> tuple[int, float]:
    timed(traced, CPUS, RECORD, folder)
    seconds = timed(builds.Run([], CACHESIM), folder=folder).seconds
    accesses = result_in(folder)["recording"]["accesses"]
    return accesses, accesses / seconds / 1e6


def measure(program: Program, share: float, folder: Path) -> tuple[float, float]:
    traced, plain = (
        builds.run_of(program, builds.executable(program, compiler), share)
        for compiler in (builds.TRACING, builds.PLAIN)
    )
    accesses, rate = from_recording(traced, folder)
    online, usage = wall_time(traced, ONLINE, folder)
    # Redis runs in a folder of its own.
    peer = [*CACHEGRIND, f"--cachegrind-out-file={folder}/cachegrind.out", *plain.command]
    cachegrind, their_usage = wall_time(builds.Run(plain.launcher, peer), [], folder)
    if usage.output != their_usage.output:
        raise BenchError(f"{program.name} does not print what the plain build does")
    functions = {row["function"] for row in report(folder / "dbmbpf.data", "function") if row["instructions"]}
    theirs, their_own = cachegrind_totals(folder, functions)
    ours = Counter[str]()
    for row in result_in(folder)["rows"]:
        ours.update({name: row[f"self_{name}"] or 0 for name in ("instructions", "l1d_misses", "llc_misses")})
    print_row(
        program.name,
        f"{accesses / 1e6:,.0f} M",
        f"{rate:.0f}",
        f"{online:.2f} s",
        f"{cachegrind:.2f} s",
        f"{cachegrind / online:.2f}",
        f"{ours['instructions'] / theirs['Ir']:.1%}",
        *compare_misses(ours["l1d_misses"], "1", theirs, their_own),
        *compare_misses(ours["llc_misses"], "L", theirs, their_own),
        width=WIDTH,
    )
    return rate, cachegrind / online


def main(programs: list[Program], seconds: float) -> bool:
    builds.build_all(programs, [builds.PLAIN, builds.TRACING])
    tool("stopwatch")
    os.environ.update(SAME_HEAP)
    print(LEGEND)
    print_row("", *COLUMNS, *MISS_COLUMNS, width=WIDTH)
    rows = []
    for program in programs:
        with tempfile.TemporaryDirectory(dir=OWN) as name:
            Path(name).chmod(0o777)  # under sudo, dbmbpf runs its command as the invoking user
            rows.append(measure(program, seconds, Path(name)))
    rates, speedups = zip(*rows, strict=True)
    for name, rate, speedup in (
        ("geomean", statistics.geometric_mean(rates), statistics.geometric_mean(speedups)),
        ("worst", min(rates), min(speedups)),
    ):
        print_row(name, "", f"{rate:.0f}", "", "", f"{speedup:.2f}", width=WIDTH)
    return True
