"""Fetches Debian's packages without touching the machine's own apt state."""

import functools
import shutil
from pathlib import Path

from benchmark.cache import empty, locked
from benchmark.shell import WORK, BenchError, Command, run


@functools.cache
def apt_options(kind: str, state: Path) -> Command:
    """Gives apt fresh lists, "deb" or "deb-src", of the Debian archives this machine installs from."""
    entry = f"{kind} $(REPO_URI) $(RELEASE) $(COMPONENT)"
    entries = run(["apt-get", "indextargets", "--format", entry, "Identifier: Packages", "Origin: Debian"])
    if not entries:
        raise BenchError("apt knows no Debian archive: run apt-get update")
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "sources.list").write_bytes(b"".join(sorted(set(entries.splitlines(keepends=True)))))
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state,
    }
    options: Command = [f"--option={name}={value}" for name, value in settings.items()]
    run(["apt-get", "-qq", *options, "update"])
    return options


def source_of(package: str) -> Path:
    """The package's source tree, with Debian's patches applied."""
    folder = WORK / "sources" / package
    tree = folder / "tree"
    with locked(WORK / "sources"):
        if not tree.exists():
            empty(folder)
            run(["apt-get", "-qq", *apt_options("deb-src", WORK / "apt"), "source", package], folder)
            next(path for path in folder.iterdir() if path.is_dir()).rename(tree)
    return tree


def unpack(package: str, folder: Path) -> None:
    shutil.copytree(source_of(package), folder, symlinks=True, dirs_exist_ok=True)
