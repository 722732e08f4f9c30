"""What a build with dbmbpf-cc costs: compile time, file size, and resident memory while dormant."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmark import builds
from benchmark.programs import LUA, REDIS, SQLITE, SQLITE_PACKAGE, SQLITE_SOURCES
from benchmark.ratios import Ratio
from benchmark.recipe import CPUS, Compiler, Program
from benchmark.shell import print_row
from benchmark.tools import timed

PROGRAMS = [SQLITE, LUA, REDIS]
COMPILERS = [builds.PLAIN, builds.ANNOTATED]
MEMORY_RUNS = 9
MEMORY_SHARE = 0.1


def compile_seconds(compiler: Compiler, cpu: int) -> float:
    command = SQLITE_SOURCES.command(compiler, Path("sqlite3.c"), Path(os.devnull))
    return timed(builds.Run([], command), [cpu], folder=SQLITE_PACKAGE.tree()).seconds


def print_compile_time(turns: int) -> None:
    """Both compile at once, so that they meet the same disturbances, and swap processors at each turn."""
    cpus, seconds = [CPUS[0], CPUS[-1]], []
    with ThreadPoolExecutor(len(COMPILERS)) as pool:
        for _ in range(turns):
            seconds.append(list(pool.map(compile_seconds, COMPILERS, cpus)))
            cpus.reverse()
    plain, annotated = [turn[0] for turn in seconds], [turn[1] for turn in seconds]
    print("\nCPU time to compile SQLite's amalgamation:")
    cells = (f"{statistics.median(times):.1f} s" for times in (plain, annotated))
    print_row(SQLITE.name, *cells, str(Ratio.of(annotated, plain)))


def print_kilobytes(program: Program, plain: float, annotated: float) -> None:
    print_row(program.name, f"{plain:,.0f} kB", f"{annotated:,.0f} kB", f"{annotated / plain:.3f}")


def resident_kb(program: Program, compiler: Compiler) -> float:
    what = builds.run_of(program, builds.executable(program, compiler), MEMORY_SHARE)
    return statistics.median(timed(what).resident_kb for _ in range(MEMORY_RUNS))


def main(turns: int) -> bool:
    builds.build_all(PROGRAMS, COMPILERS)
    print_row("", "plain", "dbmbpf", "ratio")
    print("File size, without -g and not stripped:")
    for program in PROGRAMS:
        print_kilobytes(
            program, *(builds.executable(program, each).stat().st_size / 1024 for each in COMPILERS)
        )
    print(f"\nPeak resident memory while dormant, the median of {MEMORY_RUNS} runs:")
    for program in PROGRAMS:
        print_kilobytes(program, *(resident_kb(program, each) for each in COMPILERS))
    if turns:
        print_compile_time(turns)
    return True
