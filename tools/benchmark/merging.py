"""How long it takes to merge many recordings of SQLite, and to report on the result."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmark import builds
from benchmark.programs import SQLITE
from benchmark.shell import DBMBPF, OWN, BenchError, Command, print_row, recorded, run

GOAL_SECONDS_EACH = 0.03
RANKS_PER_HOST = 8


def copy_as_rank(original: Path, folder: Path, rank: int) -> Path:
    path = folder / f"rank-{rank}.data"
    shutil.copy(original, path)
    with closing(sqlite3.connect(path)) as database, database:
        # Format 1 has no checksums that the change would break.
        database.executescript("PRAGMA synchronous = OFF; DROP TABLE checksums; PRAGMA user_version = 1")
        database.execute(
            "UPDATE info SET identity = ?, host = ?, tsc_hz = tsc_hz + ?",
            (f"rank {rank}", f"node{rank // RANKS_PER_HOST}", rank * 1000),
        )
    return path


def timed(name: str, command: Command) -> float:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    if status:
        raise BenchError(f"dbmbpf {name} failed")
    busy = usage.ru_utime + usage.ru_stime
    print_row(name, f"{seconds:.2f} s", f"{busy:.2f} s", f"{usage.ru_maxrss / 1024:.0f} MiB")
    return seconds


def instructions(path: Path) -> int:
    rows = run([DBMBPF, "report", path, "--by", "host", "--format", "csv"]).decode().splitlines()
    return sum(int(row.split(",")[1]) for row in rows[1:])


def main(recordings: int) -> bool:
    original = builds.recording_of(SQLITE)
    run(recorded(builds.commands([SQLITE], builds.ANNOTATED)[SQLITE], original))
    with tempfile.TemporaryDirectory(dir=OWN) as name:
        ranks = [copy_as_rank(original, Path(name), rank) for rank in range(recordings)]
        merged = Path(name) / "all.data"
        print_row("", "wall time", "CPU time", "peak memory")
        seconds = timed("merge", [DBMBPF, "merge", "-o", merged, *ranks])
        timed("report", [DBMBPF, "report", merged, "--by", "function"])
        adds_up = instructions(merged) == recordings * instructions(original)
        print(
            f"\n{recordings:,} of {original.stat().st_size / 1e6:.1f} MB became one of "
            f"{merged.stat().st_size / 1e6:.1f} MB, whose counts are {'' if adds_up else 'NOT '}their sum."
        )
    return adds_up and seconds < GOAL_SECONDS_EACH * recordings
