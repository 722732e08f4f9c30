"""CPU time against a plain build: dormant, recorded in each mode, and with other profilers."""

import json
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmark import builds
from benchmark.programs import ONE_THREAD, OPENMP
from benchmark.ratios import Ratio, geometric_mean
from benchmark.recipe import CPUS, Program
from benchmark.shell import OWN, BenchError, print_row
from benchmark.truth import truth_of
from benchmark.variants import EXACT, PLAIN, PROFILE, Variant

SLOW_TURNS = 3
SLOW_SHARE = 0.4
WIDTH = 16

Times = dict[str, list[float]]
"""By variant, and then by turn."""
Ratios = dict[str, Ratio]
"""By column."""


def with_baselines(columns: list[Variant]) -> list[Variant]:
    needed = [PLAIN, *(column.baseline for column in columns if column.baseline), *columns]
    return list({variant.name: variant for variant in needed}.values())


def prepare(programs: list[Program], variants: list[Variant], share: float) -> None:
    builds.build_all(programs, {variant.compiler for variant in variants})
    if EXACT in variants:
        with ThreadPoolExecutor(len(CPUS)) as checkers:
            list(checkers.map(lambda program: truth_of(program, share), programs))


def take_turn(program: Program, variants: list[Variant], share: float, times: Times) -> list[str]:
    """Returns the faults. They are looked for outside the timed part of each run."""
    faults = []
    outputs: dict[bool, dict[str, bytes]] = defaultdict(dict)
    for variant in variants:
        usage = variant.run(program, share * SLOW_SHARE if variant.slow else share)
        times[variant.name].append(usage.seconds)
        outputs[variant.slow][variant.name] = usage.output
        try:
            if variant.check:
                variant.check(program, share)
        except BenchError as error:
            faults.append(f"{program.name}, {variant.name}: {error}")
    for alike in outputs.values():
        if len(set(alike.values())) > 1:
            faults.append(f"{program.name}: {', '.join(sorted(alike))} do not all print the same")
    return faults


def measure(
    programs: list[Program], variants: list[Variant], share: float, turns: int
) -> tuple[dict[Program, Times], list[str]]:
    """A turn goes through all the programs, so that a noisy minute spoils only a few runs of each."""
    order = random.Random(0)
    times: dict[Program, Times] = {program: defaultdict(list) for program in programs}
    faults: dict[str, str] = {}
    for turn in range(turns):
        print(f"turn {turn + 1} of {turns}", file=sys.stderr, end="\r" if sys.stderr.isatty() else "\n")
        due = [variant for variant in variants if turn < SLOW_TURNS or not variant.slow]
        for program in programs:
            for fault in take_turn(program, order.sample(due, len(due)), share, times[program]):
                faults.setdefault(fault.partition(":")[0], fault)
    return times, list(faults.values())


def print_table(
    times: dict[Program, Times],
    ratios: dict[Program, Ratios],
    size: Callable[[Ratio], float],
    show: Callable[[Ratio], str],
) -> None:
    names = list(next(iter(ratios.values())))
    print_row("", "plain", *names, width=WIDTH)
    for program, row in ratios.items():
        plain = f"{statistics.median(times[program][PLAIN.name]):.2f} s"
        print_row(program.name + "*" * program.call_heavy, plain, *map(show, row.values()), width=WIDTH)
    columns = [[row[name] for program, row in ratios.items() if program is not ONE_THREAD] for name in names]
    print_row("geomean", "", *(show(geometric_mean(column)) for column in columns), width=WIDTH)
    print_row("worst", "", *(show(max(column, key=size)) for column in columns), width=WIDTH)


def print_threads(ratios: dict[Program, Ratios]) -> None:
    if OPENMP in ratios:
        one, two = ratios[ONE_THREAD], ratios[OPENMP]
        print(f"\nTwo threads against one: the ratio of {OPENMP.name} over that of {ONE_THREAD.name}.")
        print_row("", "", *two, width=WIDTH)
        print_row("", "", *(str(two[name].over(one[name])) for name in two), width=WIDTH)


def print_share_of_profile(ratios: dict[Program, Ratios]) -> None:
    heavy = {program.name: row for program, row in ratios.items() if program.call_heavy}
    names = [EXACT.name, PROFILE.name]
    if heavy and all(name in row for name in names for row in heavy.values()):
        print("\nThe overhead of exact as a share of -fprofile-generate's, on the call-heavy programs:")
        mean = {name: geometric_mean([row[name] for row in heavy.values()]) for name in names}
        for label, row in (heavy | {"geomean": mean}).items():
            ours, theirs = (row[name].median - 1 for name in names)
            share = f"{ours / theirs:.0%}" if theirs > 0 else "-"
            print_row(label, f"{ours:+.1%}", f"of {theirs:+.1%}", share, width=WIDTH)


def print_results(times: dict[Program, Times], columns: list[Variant], turns: int) -> None:
    ratios = {
        program: {c.name: Ratio.of(own[c.name], own[c.baseline.name]) for c in columns if c.baseline}
        for program, own in times.items()
    }
    print("".join(f"{column.name:10}{column.meaning}\n" for column in columns))
    print(f"CPU time over the plain build's in the same turn: the median of {turns} ± its 95% interval.")
    print("* marks the call-heavy programs.\n")
    print_table(times, ratios, lambda ratio: ratio.median, str)
    print("\nAs a check on the noise, the shortest time over the shortest:\n")
    print_table(times, ratios, lambda ratio: ratio.of_best, lambda ratio: f"{ratio.of_best:.3f}")
    print_threads(ratios)
    print_share_of_profile(ratios)


def main(programs: list[Program], columns: list[Variant], turns: int, seconds: float) -> bool:
    programs = [*programs, ONE_THREAD] if OPENMP in programs else programs
    variants = with_baselines(columns)
    prepare(programs, variants, seconds)
    times, faults = measure(programs, variants, seconds, turns)
    (OWN / "speed.json").write_text(json.dumps({program.name: own for program, own in times.items()}))
    print_results(times, columns, turns)
    if faults:
        print("\nFAILED", *faults, sep="\n    ")
    elif EXACT in columns:
        loose = ", ".join(f"{each.name} {each.tolerance:.1%}" for each in programs if each.tolerance)
        print("\nEvery exact run had the true counts" + (f", within: {loose}." if loose else "."))
    return not faults
