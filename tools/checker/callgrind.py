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
UNKNOWN_MODULE = "???"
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


@dataclass
class Run:
    modules: dict[str, dict[int, Cost]]
    status: int
    output: bytes
    log: str


def parse(lines: Iterable[str]) -> dict[str, dict[int, Cost]]:
    """By module. What lies outside a module's .text section, as its PLT does, is in UNKNOWN_MODULE."""
    modules: defaultdict[str, defaultdict[int, Cost]] = defaultdict(lambda: defaultdict(Cost))
    costs = modules[UNKNOWN_MODULE]
    remaining = iter(lines)
    for line in remaining:
        if line.startswith("ob="):
            costs = modules[line.removeprefix("ob=")]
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
    return {module: dict(costs) for module, costs in modules.items()}


def profile_all(
    command: Sequence[str | Path], launcher: Sequence[str | Path] = (), options: Sequence[str] = ()
) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        dump, log = Path(scratch, "dump"), Path(scratch, "log")
        files = [f"--callgrind-out-file={dump}", f"--log-file={log}"]
        finished = subprocess.run(
            [*launcher, "valgrind", *OPTIONS, *options, *files, *command],
            stdin=subprocess.DEVNULL,
            capture_output=True,  # some libraries work differently if stderr is a file
            check=False,
        )
        modules = parse(dump.read_text().splitlines()) if dump.exists() else {}
        return Run(modules, finished.returncode, finished.stdout, log.read_text())


def profile(command: Sequence[str | Path], module: Path, launcher: Sequence[str | Path] = ()) -> Profile:
    run = profile_all(command, launcher)
    if not (costs := run.modules.get(str(module.resolve()))):
        raise RuntimeError(f"callgrind saw nothing run in {module}:\n{run.log}")
    return Profile(costs, run.status, run.output)
