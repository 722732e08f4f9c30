"""The ways in which tools/bench speed runs a program, and what each run must have counted."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark import builds
from benchmark.recipe import CPUS, Compiler, Program
from benchmark.shell import HERE, OWN, RECORD_ANNOTATED, BenchError, Command
from benchmark.tools import Usage, timed
from benchmark.truth import compare, report, truth_of

RECORDING = "speed.data"
"""In the folder of the run."""
RECORD: Command = [*RECORD_ANNOTATED, "-o", RECORDING]
ONE_EMPTY_REGION = HERE / "workloads/outside.c"
EMPTY_REGION_INSTRUCTIONS = 10


def check_counts(program: Program, share: float, folder: Path) -> None:
    found = compare(truth_of(program, share), folder / RECORDING)
    if found.worst_error() > program.tolerance:
        worst = "; ".join(map(str, found.differences[:3]))
        raise BenchError(
            f"counts are off by {found.worst_error():.5%}, beyond {program.tolerance:.1%}: {worst}"
        )


def check_nothing_counted(_program: Program, _share: float, folder: Path) -> None:
    rows = [row for row in report(folder / RECORDING, "region") if row["entries"] or row["instructions"]]
    counted = sum(int(row["instructions"] or 0) for row in rows)
    if sum(int(row["entries"] or 0) for row in rows) != 1 or counted > EMPTY_REGION_INSTRUCTIONS:
        raise BenchError("the recording should hold one entry of an empty region")


@dataclass(frozen=True)
class Variant:
    name: str
    meaning: str
    compiler: Compiler = builds.PLAIN
    baseline: "Variant | None" = None
    outer: Command | None = None
    """Starts the program, and is not timed."""
    inner: Command | None = None
    """Runs the program within itself, and is timed with it."""
    marked: bool = False
    slow: bool = False
    """It gets a shorter run, in the first few turns."""
    check: Callable[[Program, float, Path], None] | None = None

    def executable(self, program: Program, shift: int) -> Path:
        extra = ONE_EMPTY_REGION if self.marked else None
        return builds.linked(program, self.compiler, extra, shift) / program.executable

    def run(self, program: Program, share: float, shift: int, folder: Path, wait: Command) -> Usage:
        alone = builds.run_of(program, self.executable(program, shift), share)
        whole = builds.Run([*wait, *alone.launcher], [*(self.inner or []), *alone.command])
        return timed(whole, CPUS[-program.threads :], self.outer or [], folder)


PLAIN = Variant("plain", "clang -O2")
DORMANT = Variant("dormant", "built with dbmbpf-cc, and not recorded", builds.ANNOTATED, PLAIN)
EXACT = Variant(
    "exact", "all of it counted", builds.ANNOTATED, PLAIN, outer=[*RECORD, "--"], check=check_counts
)
PROFILE = Variant("profile", "clang -fprofile-generate", builds.PROFILING, PLAIN)

COLUMNS = [
    DORMANT,
    Variant(
        "outside",
        "recorded, with all its work outside any region",
        builds.ANNOTATED,
        PLAIN,
        outer=[*RECORD, "--"],
        marked=True,
        check=check_nothing_counted,
    ),
    EXACT,
    Variant(
        "sampled",
        "--mode sampled, over dormant",
        builds.ANNOTATED,
        DORMANT,
        outer=[*RECORD, "--mode", "sampled", "--"],
    ),
    Variant(
        "vectors",
        "--dbmbpf=bbv, cut every 100M instructions",
        builds.CLOCKED,
        PLAIN,
        outer=[*RECORD, "--interval", "100M", "--"],
        check=check_counts,
    ),
    Variant(
        "cti", "record --cti", builds.ANNOTATED, PLAIN, outer=[*RECORD, "--cti", "--"], check=check_counts
    ),
    PROFILE,
    Variant(
        "perf",
        "perf record, at its default rate",
        baseline=PLAIN,
        outer=["perf", "record", "--no-buildid", "--no-buildid-cache", "-o", "perf.data", "--"],
    ),
    Variant(
        "bbv",
        "valgrind --tool=exp-bbv, on a shorter run and in the first few turns",
        baseline=PLAIN,
        inner=["valgrind", "--tool=exp-bbv", f"--bb-out-file={OWN}/bbv", f"--pc-out-file={os.devnull}"],
        slow=True,
    ),
]
