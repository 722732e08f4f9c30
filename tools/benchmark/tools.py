"""The benchmark's own small programs."""

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.builds import PLAIN, Run
from benchmark.cache import cached, fingerprint
from benchmark.recipe import CPUS
from benchmark.shell import HERE, OWN, run


@functools.cache
def tool(name: str) -> Path:
    source = HERE / f"{name}.c"
    folder = cached(
        OWN / name,
        fingerprint(source, HERE / "rounds.h"),
        lambda folder: run([PLAIN.cc, "-O2", source, "-o", name], folder),
    )
    return folder / name


@dataclass(frozen=True)
class Usage:
    seconds: float
    """Of CPU time, in the program and in the kernel."""
    resident_kb: int
    """At the peak."""
    output: bytes


def timed(
    what: Run, cpus: Sequence[int] = CPUS[-1:], outer: Sequence[str | Path] = (), folder: Path | None = None
) -> Usage:
    """Pins and times the program alone: not its launcher, and not the outer command that starts that."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o733)  # under sudo, dbmbpf record runs its command as the invoking user
        result = Path(scratch, "usage")
        output = run([*outer, *what.under(tool("stopwatch"), ",".join(map(str, cpus)), result)], folder)
        seconds, resident_kb = result.read_text().split()
    return Usage(float(seconds), int(resident_kb), output)
