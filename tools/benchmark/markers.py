"""The time of a BEGIN and its END together, dormant and counting, in an executable and in a library."""

import statistics

from benchmark import builds
from benchmark.programs import LINK, rounds_only
from benchmark.recipe import Program, Sources
from benchmark.shell import RECORD_ANNOTATED, BenchError, print_row
from benchmark.tools import timed
from benchmark.truth import report

ROUNDS = 200
TURNS = 5
WIDTH = 28
TIMER, LOOP = "workloads/markers.c", "workloads/marker_pairs.c"

PLACES = {
    "executable": Program("markers", Sources(f"{TIMER} {LOOP}"), "markers", rounds_only, ROUNDS, LINK),
    "library": Program(
        "markers-shared",
        Sources(f"{TIMER} {LOOP}", flags="-fPIC"),
        "markers",
        rounds_only,
        ROUNDS,
        "$CC -shared $BUILT/own/marker_pairs.o -o libpairs.so; "
        "$CC $BUILT/own/markers.o -L. -lpairs -Wl,-rpath,'$ORIGIN'",
    ),
}


def nanoseconds(program: Program, counting: bool) -> list[float]:
    recording = builds.recording_of(program)
    what = builds.run_of(program, builds.executable(program, builds.ANNOTATED), 1)
    output = timed(what, outer=[*RECORD_ANNOTATED, "-o", recording, "--"] if counting else []).output
    rounds = [line.split() for line in output.splitlines()]
    if counting:
        passed = sum(int(pairs) for pairs, _ in rounds)
        entries = sum(int(row["entries"] or 0) for row in report(recording, "region"))
        if entries != passed:
            raise BenchError(f"{recording} has {entries:,} entries, not {passed:,}")
    return [float(time) for _, time in rounds]


def summary(times: list[float]) -> str:
    return f"{statistics.median(times):.2f} ({statistics.quantiles(times, n=20)[0]:.2f})"


def main() -> bool:
    print(
        f"CPU nanoseconds for an empty region: the median of {TURNS * ROUNDS} loops (and 5th percentile).\n"
    )
    print_row("", "dormant", "counting", width=WIDTH)
    for place, program in PLACES.items():
        times: dict[bool, list[float]] = {False: [], True: []}
        for _ in range(TURNS):
            for counting, own in times.items():
                own.extend(nanoseconds(program, counting))
        print_row(place, *map(summary, times.values()), width=WIDTH)
    return True
