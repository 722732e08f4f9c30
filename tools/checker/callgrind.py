"""Runs a command under callgrind and reads its costs per address."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

OPTIONS = [
    "--tool=callgrind",
    "--quiet",
    "--dump-instr=yes",
    "--dump-line=no",
    "--compress-pos=no",
    "--compress-strings=no",
    "--skip-plt=no",  # or a stub's instruction is charged to its caller
    "--collect-jumps=yes",
]
COST = re.compile(r"(?P<address>0x\w+) (?P<executions>\d+)")
CALL = re.compile(r"calls=(?P<count>\d+)")
JUMP = re.compile(r"(jump|jcnd)=(?P<taken>\d+)\S* (?P<target>0x\w+)")


@dataclass
class Cost:
    executions: int = 0
    repeats: int = 0
    """Jumps to itself: a rep instruction makes one for each element that it moves or stores."""
    departures: int = 0
    """Times that it jumped or called. Callgrind takes a jump into another function for a call."""


@dataclass
class Profile:
    costs: dict[int, Cost]
    """By address in the module, as linked."""
    status: int
    output: bytes


def parse(lines: Iterable[str], module: Path) -> dict[int, Cost]:
    costs: defaultdict[int, Cost] = defaultdict(Cost)
    in_module = False
    remaining = iter(lines)
    for line in remaining:
        if line.startswith("ob="):
            in_module = Path(line.removeprefix("ob=")) == module
        elif not in_module:
            continue
        elif call := CALL.match(line):
            source = int(next(remaining).split()[0], 16)  # the callee's inclusive cost follows
            costs[source].departures += int(call["count"])
        elif jump := JUMP.match(line):
            source = int(next(remaining), 16)
            costs[source].departures += int(jump["taken"])
            if source == int(jump["target"], 16):
                costs[source].repeats += int(jump["taken"])
        elif cost := COST.match(line):
            costs[int(cost["address"], 16)].executions += int(cost["executions"])
    return dict(costs)


def profile(command: Sequence[str | Path], module: Path, launcher: Sequence[str | Path] = ()) -> Profile:
    with tempfile.TemporaryDirectory() as scratch:
        dump, log = Path(scratch, "dump"), Path(scratch, "log")
        finished = subprocess.run(
            [*launcher, "valgrind", *OPTIONS, f"--callgrind-out-file={dump}", f"--log-file={log}", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
        costs = parse(dump.read_text().splitlines(), module.resolve()) if dump.exists() else {}
        if not costs:
            raise RuntimeError(f"callgrind saw nothing run in {module}:\n{log.read_text()}")
        return Profile(costs, finished.returncode, finished.stdout)
