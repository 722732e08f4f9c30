"""Programs as Debian and its compilers make them. To add one, list it in INSTALLED."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.cache import cached, fingerprint
from benchmark.programs import WORKLOADS, script
from benchmark.shell import WORK, Command, run

MEGABYTE = 1_000_000
FIXED_SEEDS = {"PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0", "LC_ALL": "C", "DEBUGINFOD_URLS": ""}


@dataclass(frozen=True)
class Installed:
    name: str
    command: Callable[[int], Command]
    """For so many rounds."""
    rounds: int
    """That take about a second."""

    def lasting(self, seconds: float) -> Command:
        return self.command(max(1, round(self.rounds * seconds)))


@functools.cache
def cc1plus() -> Path:
    return Path(run(["g++", "-print-prog-name=cc1plus"]).decode().strip())


def made(source: str, *compiler: str) -> Path:
    """What a compiler makes of a file in workloads/."""
    name = Path(source).stem
    folder = cached(
        WORK / "installed" / f"{name}-{compiler[0]}",
        fingerprint(WORKLOADS / source, compiler),
        lambda folder: run([compiler[0], script(source), *compiler[1:], "-o", name], folder),
    )
    return folder / name


def data(megabytes: int) -> Path:
    """Machine code, tables and text: the compiler's own file, repeated if need be."""

    def fill(folder: Path) -> None:
        whole = cc1plus().read_bytes()
        size = megabytes * MEGABYTE
        (folder / "data").write_bytes((whole * (size // len(whole) + 1))[:size])

    return cached(WORK / "installed" / f"data-{megabytes}", str(cc1plus().stat().st_size), fill) / "data"


def compiling(_rounds: int) -> Command:
    source = made("templates.cpp", "g++", "-E")
    return [cc1plus(), "-fpreprocessed", "-quiet", "-O2", "-frandom-seed=0", source, "-o", "-"]


def querying(rounds: int) -> Command:
    reading = f".read '{script('sqlite.sql')}'"
    return ["sqlite3", "-batch", "-bail", "-init", os.devnull, ":memory:", *[reading] * rounds]


INSTALLED = [
    Installed("gzip", lambda rounds: ["gzip", "-nc", data(rounds)], 24),
    Installed("xz", lambda rounds: ["xz", "-T1", "-c", data(rounds)], 3),
    Installed("bzip2", lambda rounds: ["bzip2", "-c", data(rounds)], 16),
    Installed("lua", lambda rounds: ["lua5.4", script("lua.lua"), str(rounds)], 24),
    Installed("sqlite", querying, 12),
    Installed("python", lambda rounds: ["/usr/bin/python3", "-S", script("interpreter.py"), str(rounds)], 40),
    Installed("perl", lambda rounds: ["perl", script("perl.pl"), str(rounds)], 30),
    Installed("mawk", lambda rounds: ["mawk", "-f", script("mawk.awk"), str(rounds)], 16),
    Installed("words", lambda rounds: [made("words.cpp", "g++", "-O2"), str(rounds)], 60),
    Installed("cc1plus", compiling, 1),
]
