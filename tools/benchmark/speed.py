"""Run time against a plain build: dormant, counting, and with clang's -fprofile-generate."""

import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmark import builds
from benchmark.programs import Program
from benchmark.shell import HERE, WORK, Command, print_row, recorded, run

STOPWATCH = WORK / "stopwatch"
COLUMNS = ["dormant", "counting", "whole command", "-fprofile-generate"]


def timed(command: Command, cpu: int, wrap: Callable[[Command], Command] = list) -> tuple[float, float]:
    """The seconds that the command itself took, on one CPU, and the seconds with what is wrapped round it."""
    result = WORK / "seconds"
    start = time.perf_counter()
    run(wrap([STOPWATCH, str(cpu), result, *command]))
    whole = time.perf_counter() - start
    return float(result.read_text()), whole


def measure(commands: dict[str, Command], recording: Path, repeats: int) -> dict[str, list[float]]:
    """Runs the variants in turn, in a new order each time, after one turn that only warms up."""
    cpu = max(os.sched_getaffinity(0))
    order = random.Random(0)
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(1 + repeats):
        for name in order.sample(list(commands), len(commands)):
            if name == "counting":
                own, whole = timed(commands[name], cpu, lambda command: recorded(command, recording))
                seconds["whole command"].append(whole)
            else:
                own, _ = timed(commands[name], cpu)
            seconds[name].append(own)
    return {name: times[1:] for name, times in seconds.items()}


def spread(ratios: list[float]) -> float:
    lower, _, upper = statistics.quantiles(ratios, method="inclusive")
    return (upper - lower) / 2


def main(programs: list[Program], repeats: int) -> bool:
    variants = {
        "plain": builds.commands(programs, builds.PLAIN),
        "dormant": builds.commands(programs, builds.ANNOTATED),
        "counting": builds.commands(programs, builds.ANNOTATED),
        "-fprofile-generate": builds.commands(programs, builds.PROFILING),
    }
    run([builds.PLAIN.cc, "-O2", HERE / "stopwatch.c", "-o", STOPWATCH])

    print(
        f"Time over the plain build's in the same turn: median of {repeats} ± half the interquartile range."
    )
    print("Counting is the program's own time under dbmbpf record; whole command adds the collector's.\n")
    print_row("", "plain", *COLUMNS)
    medians: dict[str, list[float]] = defaultdict(list)
    for program in programs:
        commands = {name: variant[program] for name, variant in variants.items()}
        seconds = measure(commands, builds.recording_of(program), repeats)
        cells = []
        for name in COLUMNS:
            ratios = [ours / plain for ours, plain in zip(seconds[name], seconds["plain"], strict=True)]
            medians[name].append(statistics.median(ratios))
            cells.append(f"{medians[name][-1]:.3f} ± {spread(ratios):.3f}")
        print_row(program.name, f"{statistics.median(seconds['plain']):.2f} s", *cells)
    print_row("geomean", "", *(f"{statistics.geometric_mean(medians[name]):.3f}{'':8}" for name in COLUMNS))
    return True
