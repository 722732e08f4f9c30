"""Counts per function against the independent checker's, taken from the plain build."""

import csv
from collections import Counter

from benchmark import builds
from benchmark.programs import Program
from benchmark.shell import DBMBPF, BenchError, Command, print_row, recorded, run
from checker import counts

SHARE_OF_ROUNDS = 0.1  # callgrind is some fifty times slower
SHOWN_TOTALS = ["instructions", *counts.TRAFFIC]
SHOWN_DIFFERENCES = 5


def relative(difference: counts.Difference) -> float:
    return abs(difference.reported - difference.true) / max(difference.true, 1)


def compare(program: Program, plain: Command, annotated: Command) -> bool:
    truth = counts.measure(plain)
    if truth.status:
        raise BenchError(f"{program.name} ended with {truth.status} under callgrind")
    recording = builds.recording_of(program)
    run(recorded(annotated, recording))
    table = run([DBMBPF, "report", recording, "--by", "function", "--format", "csv"])
    reported = truth.tally(csv.DictReader(table.decode().splitlines()))
    differences = sorted(truth.differences(reported), key=relative, reverse=True)

    totals: Counter[str] = sum(truth.functions.values(), Counter())
    errors: Counter[str] = Counter()
    for difference in differences:
        errors[difference.column] += abs(difference.reported - difference.true)
    shares = {column: errors[column] / max(totals[column], 1) for column in counts.COLUMNS}
    unequal = len({difference.function for difference in differences})
    cells = [f"{shares[column]:.5%}" if errors[column] else "0" for column in SHOWN_TOTALS]
    print_row(
        program.name, f"{totals['instructions']:,}", f"{unequal}/{len(truth.functions)}", *cells, width=15
    )
    for difference in differences[:SHOWN_DIFFERENCES]:
        print(f"    {difference} ({relative(difference):.3%})")
    return max(shares.values()) <= program.tolerance


def main(programs: list[Program]) -> bool:
    plain = builds.commands(programs, builds.PLAIN, SHARE_OF_ROUNDS)
    annotated = builds.commands(programs, builds.ANNOTATED, SHARE_OF_ROUNDS)
    print("Differences per function, summed without sign, as a share of the total; below, the worst ones.\n")
    print_row("", "executed", "unequal", *SHOWN_TOTALS, width=15)
    failed = [
        program.name for program in programs if not compare(program, plain[program], annotated[program])
    ]
    print(f"\nBeyond tolerance: {', '.join(failed)}" if failed else "\nAll within tolerance.")
    return not failed
