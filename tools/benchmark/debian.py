"""Fetches Debian's source packages without touching the machine's own apt state."""

import functools
import shutil
from pathlib import Path

from benchmark.shell import WORK, BenchError, Command, run

STATE = WORK / "apt"


@functools.cache
def apt_with_sources() -> Command:
    """An apt-get command that knows the sources of the Debian archives this machine installs from."""
    entry = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    entries = run(["apt-get", "indextargets", "--format", entry, "Identifier: Packages", "Origin: Debian"])
    if not entries:
        raise BenchError("apt knows no Debian archive: run apt-get update")
    (STATE / "lists/partial").mkdir(parents=True, exist_ok=True)
    (STATE / "sources.list").write_bytes(b"".join(sorted(set(entries.splitlines(keepends=True)))))
    settings = {
        "Dir::Etc::SourceList": STATE / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": STATE / "lists",
        "Dir::Cache": STATE,
    }
    apt: Command = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    run([*apt, "update"])
    return apt


def source_of(package: str) -> Path:
    """The package's source tree, with Debian's patches applied."""
    folder = WORK / "sources" / package
    tree = folder / "tree"
    if not tree.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        run([*apt_with_sources(), "source", package], folder)
        next(path for path in folder.iterdir() if path.is_dir()).rename(tree)
    return tree
