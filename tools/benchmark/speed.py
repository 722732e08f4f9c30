"""CPU time against a plain build: dormant, recorded in each mode, and with other profilers."""

import os
import random
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from benchmark import builds
from benchmark.programs import ONE_THREAD, OPENMP
from benchmark.ratios import Ratio, geometric_mean
from benchmark.recipe import CPUS, Program
from benchmark.shell import OWN, BenchError, Command, print_row
from benchmark.truth import truth_of
from benchmark.variants import EXACT, PLAIN, PROFILE, Variant, check_counts

SLOW_TURNS = 3
SLOW_SHARE = 0.4
WIDTH = 16
SHIFTS = [0, 16, 32, 48]
"""Where code falls in its cache lines is luck, and worth several percent, so the turns go through these."""

Ratios = dict[str, Ratio]
"""By column."""


def waits_for_each_other(folder: Path) -> list[Command]:
    """Prefixes that start two commands together, though a collector may have to start first."""
    os.mkfifo(folder / "start")
    (folder / "start").chmod(0o666)
    return [["sh", "-ec", f'timeout 60 sh -c ": {end} start"; exec "$@"', "wait"] for end in "<>"]


@dataclass
class Times:
    """Of one program and column, by turn."""

    own: list[float] = field(default_factory=list)
    baseline: list[float] = field(default_factory=list)


@dataclass
class Race:
    """Runs each column against its baseline.

    The two share a processor and run at once, so the scheduler interleaves them every few milliseconds. That
    cancels a neighbour's noise, which from one run to the next is larger than what is being measured.
    """

    share: float
    apart: bool
    times: dict[tuple[Program, str], Times] = field(default_factory=lambda: defaultdict(Times))
    faults: dict[str, str] = field(default_factory=dict)

    def run_pair(self, program: Program, column: Variant, shift: int) -> None:
        share = self.share * SLOW_SHARE if column.slow else self.share
        pair = random.sample([column, column.baseline or PLAIN], 2)
        with tempfile.TemporaryDirectory(dir=OWN) as name, ThreadPoolExecutor(1 if self.apart else 2) as pool:
            folder = Path(name)
            folder.chmod(0o777)  # under sudo, dbmbpf record runs its command as the invoking user
            waits: list[Command] = [[], []] if self.apart else waits_for_each_other(folder)
            runs = [
                pool.submit(variant.run, program, share, shift, folder, wait)
                for variant, wait in zip(pair, waits, strict=True)
            ]
            usages = [run.result() for run in runs]
            own, baseline = usages if pair[0] is column else reversed(usages)
            self.times[program, column.name].own.append(own.seconds)
            self.times[program, column.name].baseline.append(baseline.seconds)
            try:
                if own.output != baseline.output:
                    raise BenchError("it does not print what the plain build does")
                if column.check:
                    column.check(program, share, folder)
            except BenchError as error:
                self.faults.setdefault(f"{program.name}, {column.name}", str(error))


def prepare(programs: list[Program], columns: list[Variant], share: float) -> None:
    builds.build_all(programs, {PLAIN.compiler, *(column.compiler for column in columns)})
    for program in programs:
        for variant in [PLAIN, *columns]:
            for shift in SHIFTS:
                variant.executable(program, shift)
    if any(column.check is check_counts for column in columns):
        with ThreadPoolExecutor(len(CPUS)) as checkers:
            list(checkers.map(lambda program: truth_of(program, share), programs))


def print_table(ratios: dict[Program, Ratios]) -> None:
    names = list(next(iter(ratios.values())))
    print_row("", *names, width=WIDTH)
    for program, row in ratios.items():
        print_row(program.name + "*" * program.call_heavy, *map(str, row.values()), width=WIDTH)
    columns = [[row[name] for program, row in ratios.items() if program is not ONE_THREAD] for name in names]
    print_row("geomean", *(str(geometric_mean(column)) for column in columns), width=WIDTH)
    worst = (max(column, key=lambda ratio: ratio.median) for column in columns)
    print_row("worst", *map(str, worst), width=WIDTH)


def print_threads(ratios: dict[Program, Ratios]) -> None:
    if OPENMP in ratios:
        one, two = ratios[ONE_THREAD], ratios[OPENMP]
        print(f"\nTwo threads against one: the ratio of {OPENMP.name} over that of {ONE_THREAD.name}.")
        print_row("", *two, width=WIDTH)
        print_row("", *(str(two[name].over(one[name])) for name in two), width=WIDTH)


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


def print_results(race: Race, programs: list[Program], columns: list[Variant], turns: int) -> None:
    ratios: dict[Program, Ratios] = {program: {} for program in programs}
    for program in programs:
        for column in columns:
            times = race.times[program, column.name]
            ratios[program][column.name] = Ratio.of(times.own, times.baseline)
    print("".join(f"{column.name:10}{column.meaning}\n" for column in columns))
    print(f"CPU time over the plain build's: the median of {turns} pairs ± its 95% interval.")
    print("* marks the call-heavy programs.\n")
    print_table(ratios)
    print_threads(ratios)
    print_share_of_profile(ratios)


def main(programs: list[Program], columns: list[Variant], turns: int, seconds: float, apart: bool) -> bool:
    programs = [*programs, ONE_THREAD] if OPENMP in programs else programs
    prepare(programs, columns, seconds)
    race = Race(seconds, apart)
    for turn in range(turns):
        print(f"turn {turn + 1} of {turns}", file=sys.stderr, end="\r" if sys.stderr.isatty() else "\n")
        pairs = [(p, c) for p in programs for c in columns if turn < SLOW_TURNS or not c.slow]
        for pair in random.sample(pairs, len(pairs)):
            race.run_pair(*pair, SHIFTS[turn % len(SHIFTS)])
    print_results(race, programs, columns, turns)
    if race.faults:
        print("\nFAILED", *(f"{where}: {what}" for where, what in race.faults.items()), sep="\n    ")
    elif EXACT in columns:
        loose = ", ".join(f"{each.name} {each.tolerance:.1%}" for each in programs if each.tolerance)
        print("\nEvery exact run had the true counts" + (f", within: {loose}." if loose else "."))
    return not race.faults
