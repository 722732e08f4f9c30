"""Runs compilers and dbmbpf. Every test has a folder of its own as its working directory."""

import csv
import io
import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import cache

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
BIN = Path(os.environ.get("DBMBPF_BUILD", ROOT / "build")).resolve() / "bin"
DBMBPF = BIN / "dbmbpf"

DRIVERS = {".c": BIN / "dbmbpf-cc", ".cpp": BIN / "dbmbpf-c++"}
CLANG = {".c": "clang-15", ".cpp": "clang++-15"}
GCC = {".c": "gcc", ".cpp": "g++"}

TIME_SCALE = float(os.environ.get("DBMBPF_TIME_SCALE", "1"))
settings = SimpleNamespace(cache=None, build_only=False, modules=None)  # conftest.py fills these in

ALL_MODULES = ["--modules", "all"]
ANNOTATED = ["--modules", "annotated"]


def done_building():
    """Call this before running anything but a compiler. With --build-only, it ends the test there."""
    if settings.build_only:
        pytest.skip("only its programs were built")


def run(*command, status=0, **options):
    """Runs a command to its end, and checks its exit status unless that is None."""
    done_building()
    return run_tool(*command, status=status, **options)


def run_tool(*command, status=0, **options):
    """The same as `run`, but also with --build-only."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False, **options
    )
    assert status in (None, done.returncode), f"{done.args} ended with {done.returncode}:\n{done.stderr}"
    return done


def error_of(*command, **options):
    """Runs a command that must fail, though not by a crash, and returns its message."""
    done = run(*command, status=None, **options)
    assert 0 < done.returncode < 128, f"{done.args} ended with {done.returncode}:\n{done.stderr}"
    return done.stderr


def compile_to(name, compiler, *arguments):
    """Makes one file, or takes it from the cache. Every input must be given as a Path."""
    output = Path(name).resolve()
    entry = settings.cache / cache.key_of(ROOT, compiler, [*arguments, output.name])
    output.unlink(missing_ok=True)
    if entry.exists():
        shutil.copy(entry, output)
    else:
        run_tool(compiler, *arguments, "-o", output)
        cache.keep(output, entry)
    return output


def build(source, *flags, compilers=DRIVERS, name="program"):
    """Builds a program from tests/programs, or from a full path.

    With -shared, all of it goes into the library NAME.so, and the executable only starts that.
    """
    source = PROGRAMS / source
    compiler, program = compilers[source.suffix], Path(name).resolve()
    flags = flags or ("-O2",)
    if "-shared" in flags:
        library = library_of(program)
        compile_to(library, compiler, source, *flags, f"-Wl,-soname,{library.name}")
        return compile_to(program, compilers[".c"], PROGRAMS / "host.c", library, "-Wl,-rpath,$ORIGIN")
    return compile_to(program, compiler, source, *flags)


def library_of(program):
    return program.with_suffix(".so")


def write(name, text):
    path = Path(name).resolve()
    path.write_text(text)
    return path


def launcher(*options, dbmbpf=None):
    """The words to put before a command to record it.

    Unless the options have --modules, the test's marker `modules` gives that, or else it is left to dbmbpf.
    """
    marked = ["--modules", settings.modules] if settings.modules and "--modules" not in options else []
    return [dbmbpf or DBMBPF, "record", *marked, *options, "--"]


def record(*command, options=(), **run_options):
    """Records a command into dbmbpf.data."""
    return run(*launcher(*options), *command, **run_options)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def all_rows(by, *options):
    return parse_csv(run(DBMBPF, "report", "--by", by, "--format", "csv", *options).stdout)


def counted(rows):
    """Leaves out the rows of other code, such as libc's, in which a tick happened to fall."""
    return [row for row in rows if row["basis"] != "not_counted"]


def report(by, *options):
    """The counted rows of a CSV report, each as a dictionary of strings."""
    return counted(all_rows(by, *options))


def document(*arguments):
    """What a dbmbpf command prints as JSON."""
    return json.loads(run(DBMBPF, *arguments, "--format", "json").stdout)


def column(name, by, *options):
    """One column's non-zero numbers by row. With several --by keys, a row's key is a tuple."""
    keys = by.split(",")
    numbers = {}
    for row in all_rows(by, *options):
        key = tuple(row[key] for key in keys) if len(keys) > 1 else row[by]
        if number := int(row[name] or 0):
            numbers[key] = numbers.get(key, 0) + number
    return numbers


def spent(by="region", *options):
    """The units that the program spent, by row; see programs/spend.h.

    Where all modules are counted, the indirect calls of the C library and the loader are left out.
    """
    if settings.modules == "annotated":
        return column("indirect_call", by, *options)
    units = Counter()
    keys = by.split(",")
    for row in all_rows(by if "function" in keys else f"{by},function", *options):
        if "spend" in row["function"]:
            key = tuple(row[key] for key in keys) if len(keys) > 1 else row[by]
            units[key] += int(row["indirect_call"] or 0)
    return dict(+units)
