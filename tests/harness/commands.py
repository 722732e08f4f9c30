"""Runs compilers and dbmbpf. Every test has a folder of its own as its working directory."""

import csv
import io
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
BIN = Path(os.environ.get("DBMBPF_BUILD", ROOT / "build")).resolve() / "bin"
DBMBPF = BIN / "dbmbpf"

DRIVERS = {".c": BIN / "dbmbpf-cc", ".cpp": BIN / "dbmbpf-c++"}
CLANG = {".c": "clang-15", ".cpp": "clang++-15"}


def run(*command, status=0, **options):
    """Runs a command to its end, and checks its exit status unless that is None."""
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


def build(source, *flags, compilers=DRIVERS, name="program"):
    """Builds a program from tests/programs, or from a full path.

    With -shared, all of it goes into the library NAME.so, and the executable only starts that.
    """
    source = PROGRAMS / source
    compiler, program = compilers[source.suffix], Path(name).resolve()
    flags = flags or ("-O2",)
    if "-shared" in flags:
        run(compiler, *flags, source, "-o", library_of(program))
        run(compilers[".c"], PROGRAMS / "host.c", library_of(program), "-o", program)
    else:
        run(compiler, *flags, source, "-o", program)
    return program


def library_of(program):
    return program.with_suffix(".so")


def write(name, text):
    path = Path(name).resolve()
    path.write_text(text)
    return path


def record(*command, options=(), **run_options):
    """Records a command into dbmbpf.data."""
    return run(DBMBPF, "record", *options, "--", *command, **run_options)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def report(by, *options):
    """The rows of a report, as text."""
    return parse_csv(run(DBMBPF, "report", "--by", by, "--format", "csv", *options).stdout)


def document(*arguments):
    """What a dbmbpf command prints as JSON."""
    return json.loads(run(DBMBPF, *arguments, "--format", "json").stdout)


def column(name, by, *options):
    """One column's non-zero numbers by row. With several --by keys, a row's key is a tuple."""
    keys = by.split(",")
    numbers = {}
    for row in report(by, *options):
        key = tuple(row[key] for key in keys) if len(keys) > 1 else row[by]
        if number := int(row[name] or 0):
            numbers[key] = numbers.get(key, 0) + number
    return numbers


def spent(by="region", *options):
    """What the program's calls of spend() add up to; see programs/spend.h."""
    return column("indirect_call", by, *options)
