"""Estimates against exact counts: how far off they are, and how often their intervals hold the truth."""

import json
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark import builds
from benchmark.programs import WORKLOADS, Compiler, Program, rounds_only
from benchmark.shell import DBMBPF, RECORD_ANNOTATED, Command, print_row, run

FIGURES = ["instructions", "bytes"]
MODES = {"sampled": ["--mode", "sampled"], "every": ["--every", "100"]}


def build_regions(compiler: Compiler, folder: Path) -> None:
    run([compiler.cc, *compiler.flags.split(), WORKLOADS / "regions.c", "-lm", "-o", "regions"], folder)


REGIONS = Program("regions", build_regions, "regions", rounds_only, rounds=9000)


@dataclass(frozen=True)
class Outcome:
    """As shares of the truth."""

    error: float
    half_width: float | None


def measure(program: Program, command: Command, options: list[str]) -> dict[str, Any]:
    recording = builds.recording_of(program)
    run([*RECORD_ANNOTATED, "-o", recording, *options, "--", *command])
    rows = json.loads(run([DBMBPF, "report", recording, "--format", "json"]))["rows"]
    return {row["region"]: row for row in rows}


def compare(row: dict[str, Any], truth: dict[str, Any], figure: str) -> Outcome:
    half_width = row[f"{figure}_error"]
    return Outcome(
        row[figure] / truth[figure] - 1, None if half_width is None else half_width / truth[figure]
    )


def print_outcomes(name: str, mode: str, outcomes: list[Outcome]) -> None:
    errors = [outcome.error for outcome in outcomes]
    bounded = [(abs(o.error), o.half_width) for o in outcomes if o.half_width is not None]
    print_row(
        name,
        mode,
        f"{statistics.mean(errors):+.1%}",
        f"{max(abs(error) for error in errors):.1%}",
        f"{statistics.median(width for _, width in bounded):.1%}" if bounded else "-",
        f"{sum(error <= width for error, width in bounded)}/{len(bounded)}",
        width=12,
    )


def assess(program: Program, command: Command, runs: int) -> None:
    truths = measure(program, command, [])
    for mode in MODES if program is REGIONS else ["sampled"]:
        outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for _ in range(runs):
            for region, row in measure(program, command, MODES[mode]).items():
                if row["basis"] == "estimated":
                    outcomes[region] += [compare(row, truths[region], figure) for figure in FIGURES]
        for region in sorted(outcomes):
            print_outcomes(region if program is REGIONS else program.name, mode, outcomes[region])


def main(programs: list[Program], runs: int, seconds: float) -> bool:
    print("Instructions and bytes together. Programs without markers are one region.\n")
    print_row("", "mode", "mean error", "worst", "half-width", "covered", width=12)
    for program, command in builds.commands([REGIONS, *programs], builds.ANNOTATED, seconds).items():
        assess(program, command, runs)
    return True
