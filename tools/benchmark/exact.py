"""Counts per function against the independent checker's, taken from the plain build."""

from benchmark import builds
from benchmark.recipe import Program
from benchmark.shell import Command, print_row, recorded, run
from benchmark.truth import compare, relative, truth_of
from checker import counts

SHARE_OF_ROUNDS = 0.1  # callgrind is some fifty times slower
SHOWN_TOTALS = ["instructions", *counts.TRAFFIC]
SHOWN_DIFFERENCES = 5


def is_exact(program: Program, annotated: Command) -> bool:
    truth, recording = truth_of(program, SHARE_OF_ROUNDS), builds.recording_of(program)
    run(recorded(annotated, recording))
    found = compare(truth, recording)
    unequal = len({difference.function for difference in found.differences})
    cells = [f"{found.error(column):.5%}" if found.error(column) else "0" for column in SHOWN_TOTALS]
    executed = f"{found.totals['instructions']:,}"
    print_row(program.name, executed, f"{unequal}/{len(truth.functions)}", *cells, width=15)
    for difference in found.differences[:SHOWN_DIFFERENCES]:
        print(f"    {difference} ({relative(difference):.3%})")
    return found.worst_error() <= program.tolerance


def main(programs: list[Program]) -> bool:
    builds.build_all(programs, [builds.PLAIN, builds.ANNOTATED])
    annotated = builds.commands(programs, builds.ANNOTATED, SHARE_OF_ROUNDS)
    print("Differences per function, summed without sign, as a share of the total; below, the worst ones.\n")
    print_row("", "executed", "unequal", *SHOWN_TOTALS, width=15)
    failed = [program.name for program in programs if not is_exact(program, annotated[program])]
    print(f"\nBeyond tolerance: {', '.join(failed)}" if failed else "\nAll within tolerance.")
    return not failed
