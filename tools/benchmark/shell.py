"""Folders and commands."""

import os
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("DBMBPF_BUILD", ROOT / "build")).resolve()
OWN = BUILD / "bench"
"""For what depends on this build of dbmbpf."""
WORK = Path(os.environ.get("DBMBPF_BENCH_WORK", OWN)).resolve()
"""For what does not, so that several checkouts can share it."""
DBMBPF = BUILD / "bin/dbmbpf"

Command = list[str | Path]

RECORD_ANNOTATED: Command = [DBMBPF, "record", "--modules", "annotated"]


class BenchError(Exception):
    pass


def run(command: Command, folder: Path | None = None, variables: dict[str, str] | None = None) -> bytes:
    """Returns what the command prints. Its messages are shown only if it fails."""
    environment = os.environ | (variables or {})
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        words = shlex.join(map(str, command))
        raise BenchError(f"{words} ended with {done.returncode}:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def recorded(command: Command, recording: Path) -> Command:
    return [*RECORD_ANNOTATED, "-o", recording, "--", *command]


def print_row(name: str, *cells: str, width: int = 20) -> None:
    print(name.ljust(10) + "".join(cell.rjust(width) for cell in cells), flush=True)
