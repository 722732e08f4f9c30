"""Makes a folder's contents once, and again only when that could give something else."""

import contextlib
import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path


def fingerprint(*inputs: object) -> str:
    """A file counts by its contents and not by its path, so that checkouts can share what is made."""
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(each.read_bytes() if isinstance(each, Path) else repr(each).encode())
    return digest.hexdigest()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Against other threads and other processes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{path}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def cached(folder: Path, wanted: str, fill: Callable[[Path], object]) -> Path:
    """Has the folder filled afresh, unless it was last filled for the wanted fingerprint."""
    stamp = folder / "fingerprint"
    with locked(folder):
        if not stamp.exists() or stamp.read_text() != wanted:
            empty(folder)
            fill(folder)
            stamp.write_text(wanted)
    return folder
