"""The terms in which programs.py says how a program is built and run."""

import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from benchmark import debian
from benchmark.cache import cached, fingerprint
from benchmark.shell import HERE, WORK, Command, run

CPUS = sorted(os.sched_getaffinity(0))
MAKE: Command = ["make", f"-j{len(CPUS)}"]
COMPILERS = ThreadPoolExecutor(len(CPUS))


@dataclass(frozen=True)
class Compiler:
    name: str
    cc: str
    cxx: str
    flags: str = "-O2"
    """For compiling and for linking."""


@dataclass(frozen=True)
class Package:
    """A Debian source package."""

    name: str
    prepare: str
    """Shell commands that configure it and generate its sources, once for all compilers."""

    def tree(self) -> Path:
        def fill(folder: Path) -> None:
            debian.unpack(self.name, folder)
            run(["sh", "-ec", self.prepare], folder, {"CC": "clang-15", "CXX": "clang++-15"})

        return cached(WORK / "prepared" / self.name, fingerprint(self), fill)


@dataclass(frozen=True)
class Sources:
    """Compiles files into objects: the package's into package/, the benchmark's own into own/."""

    own: str = ""
    """Names below this folder."""
    package: Package | None = None
    patterns: str = ""
    """Of the package's files."""
    flags: str = ""
    package_flags: str = ""

    def own_files(self) -> list[Path]:
        return [HERE / name for name in self.own.split()]

    def command(self, compiler: Compiler, source: Path, output: Path) -> Command:
        """To be run in the package's tree, to which its own files are relative."""
        flags = f"{compiler.flags} {self.flags} {'' if source.is_absolute() else self.package_flags}"
        driver = compiler.cxx if source.suffix == ".cpp" else compiler.cc
        return [driver, *flags.split(), "-c", source, "-o", output]

    def __call__(self, compiler: Compiler, folder: Path) -> None:
        tree = self.package.tree() if self.package else folder
        packaged = [
            path.relative_to(tree) for pattern in self.patterns.split() for path in tree.glob(pattern)
        ]
        jobs = []
        for part, sources in (("package", packaged), ("own", self.own_files())):
            (folder / part).mkdir()
            for source in sources:
                command = self.command(compiler, source, folder / part / f"{source.stem}.o")
                jobs.append(COMPILERS.submit(run, command, tree))
        for job in jobs:
            job.result()


@dataclass(frozen=True)
class Recipe:
    shelf: ClassVar[str] = "recipes"

    name: str
    build: Callable[[Compiler, Path], None]
    """Builds into an empty folder."""
    executable: str
    """Within that folder."""

    def inputs(self) -> list[object]:
        """What the build depends on, besides the compiler."""
        if isinstance(self.build, Sources):
            return [self.build, *self.build.own_files(), HERE / "rounds.h"]
        script = Path(inspect.getfile(self.build))
        named = [path for path in sorted(HERE.rglob("*.c*")) if f'"{path.name}"' in script.read_text()]
        return [script, *named, *([HERE / "rounds.h"] if named else [])]


@dataclass(frozen=True)
class Program(Recipe):
    shelf: ClassVar[str] = "programs"

    arguments: Callable[[int], Command]
    """For a deterministic run of so many rounds, which prints its results."""
    rounds: int
    """As many as take about a second."""
    link: str = ""
    """If the build only compiles: a shell command, which lacks only -o, that links with $CC or $CXX.

    It runs in an empty folder, and $BUILT is the build's.
    """
    library: str = ""
    """A shared library that the link leaves beside the executable."""
    launcher: Callable[[int], Command] = lambda _rounds: []
    """Goes before the command, and executes it."""
    threads: int = 1
    call_heavy: bool = False
    tolerance: float = 0
    """How far counts may be from the checker's, if two runs of the program are not quite alike."""
