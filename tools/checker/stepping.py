"""The true counts of a whole process, by single steps. That takes some microseconds for each instruction."""

import os
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from checker.binary import tool
from checker.counts import TRAFFIC, TRANSFERS
from checker.modules import VDSO, ModuleCounts, module_at

SAME_ADDRESSES = ["setarch", "--addr-no-randomize"]
"""Put this before dbmbpf too: the paths through libc's string functions depend on where the stack is."""


@dataclass
class Stepped:
    functions: ModuleCounts
    status: int
    output: str


def parse(text: str) -> ModuleCounts:
    functions: ModuleCounts = defaultdict(Counter)
    for line in text.splitlines():
        offset, kind, executions, *traffic, path = line.split(" ", 7)
        if kind == "nop":
            continue
        module = None if path == VDSO else module_at(path)
        counts = functions[path, module.function_at(module.address_of(int(offset))) if module else None]
        counts.update(dict(zip(TRAFFIC, map(int, traffic), strict=True)), instructions=int(executions))
        if kind in TRANSFERS:
            counts[kind] += int(executions)
    return dict(functions)


def step_through(command: Sequence[str | Path], environment: Mapping[str, str]) -> Stepped:
    # Steps are several times faster if the tracer need not wake another processor.
    processors = sorted(os.sched_getaffinity(0))
    pinned = ["taskset", "--cpu-list", str(processors[os.getpid() % len(processors)])]
    with tempfile.NamedTemporaryFile("r") as counts:
        finished = subprocess.run(
            [*pinned, *SAME_ADDRESSES, tool("step"), counts.name, *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,  # some libraries work differently if stderr is a file
            errors="replace",
            check=False,
        )
        return Stepped(parse(counts.read()), finished.returncode, finished.stdout)
