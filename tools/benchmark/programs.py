"""The programs measured. To add one, write how it is built and give it a line in PROGRAMS."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark import debian
from benchmark.shell import HERE, Command, run

WORKLOADS = HERE / "workloads"
MAKE: Command = ["make", f"-j{os.cpu_count()}"]


@dataclass(frozen=True)
class Compiler:
    name: str
    cc: str
    cxx: str
    flags: str = "-O2"
    """For compiling and for linking."""


@dataclass(frozen=True)
class Recipe:
    name: str
    build: Callable[[Compiler, Path], None]
    """Builds into an empty folder."""
    executable: str
    """Within that folder."""


@dataclass(frozen=True)
class Program(Recipe):
    arguments: Callable[[int], Command]
    """For a deterministic run of so many rounds, which prints its results."""
    rounds: int
    """As many as take about a second."""
    tolerance: float = 0
    """How far counts may be from the checker's, if two runs of the program are not quite alike."""


def unpack(package: str, folder: Path) -> None:
    shutil.copytree(debian.source_of(package), folder, symlinks=True, dirs_exist_ok=True)


def build_lua(compiler: Compiler, folder: Path) -> None:
    unpack("lua5.4", folder)
    # Debian's patches need a libtool made for the compiler, and this header. Its packaging provides both.
    libtool = folder / "libtool"
    libtool.mkdir()
    shutil.copy(folder / "debian/configure.ac", libtool)
    run(["autoreconf", "--install"], libtool)
    run(["./configure"], libtool, {"CC": compiler.cc, "CXX": compiler.cxx})
    (folder / "src/lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH "none"\n')
    # Lua takes its hash seed and sort pivots from the clock, and caches strings by their addresses.
    fixed = "'-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1' -DSTRCACHE_N=1 -DSTRCACHE_M=2"
    settings = [
        f"CC={compiler.cc} -std=gnu99",
        f"CXX={compiler.cxx} -xc++",
        f"MYCFLAGS={compiler.flags} {fixed}",
        f"MYLDFLAGS={compiler.flags}",
        "SYSCFLAGS=-DLUA_USE_LINUX",
    ]
    # Its rule for the two libraries is not safe in parallel.
    run(["make", "-C", "src", "V=5.4", f"LIBTOOL={libtool}/libtool", *settings, "lua5.4"], folder)


def build_sqlite(compiler: Compiler, folder: Path) -> None:
    unpack("sqlite3", folder)
    options = ["--disable-shared", "--disable-tcl", "--disable-readline"]
    run(["./configure", *options], folder, {"CC": compiler.cc, "CFLAGS": compiler.flags})
    run([*MAKE, "sqlite3"], folder)


def build_zlib(compiler: Compiler, folder: Path) -> None:
    unpack("zlib", folder)
    run(["./configure", "--static"], folder, {"CC": compiler.cc, "CFLAGS": compiler.flags})
    run([*MAKE, "libz.a"], folder)
    run([compiler.cc, *compiler.flags.split(), "-I.", WORKLOADS / "zlib.c", "libz.a", "-o", "zlib"], folder)


def lua_arguments(rounds: int) -> Command:
    return [WORKLOADS / "lua.lua", str(rounds)]


def sqlite_arguments(rounds: int) -> Command:
    return ["-batch", "-bail", "-init", os.devnull, ":memory:", *[f".read '{WORKLOADS}/sqlite.sql'"] * rounds]


def rounds_only(rounds: int) -> Command:
    return [str(rounds)]


def kernel(file_name: str, rounds: int) -> Program:
    source = HERE / "kernels" / file_name

    def build(compiler: Compiler, folder: Path) -> None:
        driver = compiler.cxx if source.suffix == ".cpp" else compiler.cc
        run([driver, *compiler.flags.split(), source, "-o", source.stem], folder)

    return Program(source.stem, build, source.stem, rounds_only, rounds)


PROGRAMS = [
    Program("lua", build_lua, "src/lua5.4", lua_arguments, rounds=20, tolerance=0.001),
    Program("sqlite", build_sqlite, "sqlite3", sqlite_arguments, rounds=10, tolerance=0.001),
    Program("zlib", build_zlib, "zlib", rounds_only, rounds=15),
    kernel("matmul.c", rounds=30),
    kernel("stencil.c", rounds=40),
    kernel("graph.c", rounds=25),
    kernel("virtual.cpp", rounds=30),
]
