"""Whether an attach and sampled mode find the mix of functions that a launch counts."""

import json
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

from benchmark import builds
from benchmark.programs import Program
from benchmark.shell import DBMBPF, RECORD_ANNOTATED, BenchError, Command, print_row, run

SAMPLED = ["--mode", "sampled"]
HEAD_START_SECONDS = 0.2


@dataclass(frozen=True)
class Mix:
    instructions: Counter[str]
    has_losses: bool
    half_width: float | None  # of the total's 95% interval

    def share(self, function: str) -> float:
        return self.instructions[function] / self.instructions.total()


def read_mix(program: Program) -> Mix:
    command: Command = [DBMBPF, "report", builds.recording_of(program), "--format", "json", "--by"]
    report = json.loads(run([*command, "function"]))
    (process,) = json.loads(run([*command, "process"]))["rows"]
    instructions: Counter[str] = Counter()
    for row in report["rows"]:
        instructions[row["function"]] += row["instructions"] or 0
    has_losses = any(notice["kind"] == "loss" for notice in report["notices"])
    return Mix(instructions, has_losses, process.get("instructions_error"))


def launched(program: Program, command: Command, options: list[str]) -> Mix:
    run([*RECORD_ANNOTATED, "-o", builds.recording_of(program), "--all-code", *options, "--", *command])
    return read_mix(program)


def attached(program: Program, command: Command, options: list[str]) -> Mix:
    """From when the program is well under way, to its end."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        time.sleep(HEAD_START_SECONDS)
        recording = builds.recording_of(program)
        run([*RECORD_ANNOTATED, "-o", recording, "--all-code", *options, "-p", str(process.pid)])
    if process.returncode:
        raise BenchError(f"{program.name} ended with {process.returncode}")
    return read_mix(program)


def print_comparison(name: str, way: str, mix: Mix, truth: Mix) -> None:
    functions = mix.instructions.keys() | truth.instructions.keys()
    errors = {function: mix.share(function) - truth.share(function) for function in functions}
    worst = max(errors, key=lambda function: abs(errors[function]))
    print_row(
        name,
        way,
        f"{mix.instructions.total() / truth.instructions.total():.1%}",
        f"±{mix.half_width / truth.instructions.total():.1%}" if mix.half_width else "-",
        f"{sum(abs(error) for error in errors.values()) / 2:.2%}",
        "yes" if mix.has_losses else "no",
        f"{errors[worst]:+.2%}",
        f"  {worst[:40]}",
        width=16,
    )


def main(programs: list[Program], seconds: float) -> bool:
    print("Of a launch's instructions, the total found, and the share that is in the wrong function.")
    print(f"An attach misses the first {HEAD_START_SECONDS} s.\n")
    print_row("", "", "total", "interval", "misplaced", "losses", "worst function", width=16)
    for program, command in builds.commands(programs, builds.ANNOTATED, seconds).items():
        truth = launched(program, command, [])
        print_comparison(program.name, "attach", attached(program, command, []), truth)
        print_comparison("", "sampled", launched(program, command, SAMPLED), truth)
        print_comparison("", "sampled attach", attached(program, command, SAMPLED), truth)
    return True
