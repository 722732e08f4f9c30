"""A recording against the checker's counts of the plain build, which are kept because they are slow."""

import csv
import functools
import inspect
import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmark import builds
from benchmark.cache import cached, fingerprint
from benchmark.recipe import Program
from benchmark.shell import DBMBPF, WORK, BenchError, run
from checker import counts
from checker.binary import Binary

CHECKER = Path(inspect.getfile(counts)).parent


def truth_of_module(program: Program, plain: builds.Run, module: Path) -> counts.Truth:
    def fill(folder: Path) -> None:
        sys.stderr.write(f"counting {module.name} under callgrind\n")
        truth = counts.measure(plain.command, module, plain.launcher)
        if truth.status:
            raise BenchError(f"{program.name} ended with {truth.status} under callgrind")
        (folder / "functions.json").write_text(json.dumps(truth.functions))
        (folder / "output").write_bytes(truth.output)

    checker = sorted([*CHECKER.glob("*.py"), *CHECKER.glob("*.c")])
    wanted = fingerprint(module, *plain.under(), *checker)
    folder = cached(WORK / "truths" / f"{program.name}-{wanted[:16]}", wanted, fill)
    functions = json.loads((folder / "functions.json").read_text())
    counted = {name: Counter(columns) for name, columns in functions.items()}
    return counts.Truth(Binary(module), counted, {}, 0, (folder / "output").read_bytes())


@functools.cache
def truth_of(program: Program, share: float) -> counts.Truth:
    executable = builds.executable(program, builds.PLAIN)
    plain = builds.run_of(program, executable, share)
    truth = truth_of_module(program, plain, executable)
    if program.library:
        library = truth_of_module(program, plain, executable.with_name(program.library))
        for name, columns in library.functions.items():
            truth.functions.setdefault(name, Counter()).update(columns)
    return truth


def relative(difference: counts.Difference) -> float:
    return abs(difference.reported - difference.true) / max(difference.true, 1)


@dataclass(frozen=True)
class Comparison:
    totals: Counter[str]
    differences: list[counts.Difference]
    """The worst first."""

    def error(self, column: str) -> float:
        """The differences per function, summed without sign, as a share of the total."""
        summed = sum(abs(each.reported - each.true) for each in self.differences if each.column == column)
        return summed / max(self.totals[column], 1)

    def worst_error(self) -> float:
        return max(map(self.error, counts.COLUMNS))


def report(recording: Path, by: str) -> list[dict[str, str]]:
    table = run([DBMBPF, "report", recording, "--by", by, "--format", "csv"])
    return list(csv.DictReader(table.decode().splitlines()))


def compare(truth: counts.Truth, recording: Path) -> Comparison:
    differences = truth.differences(truth.tally(report(recording, "function")))
    return Comparison(
        sum(truth.functions.values(), Counter()), sorted(differences, key=relative, reverse=True)
    )
