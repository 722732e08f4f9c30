"""Reports, exports, `merge` and `diff` show a translated module whole, although it is stored in parts."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from harness.commands import DBMBPF, GCC, PROGRAMS, build, column, compile_to, document, report, run
from harness.exports import export, pprof_reader
from harness.figures import tables_of_page
from harness.live import Puppet, wait_until
from harness.scenes import assert_whole, report_so_far
from harness.translated import ALL_MODULES, environment, record_all

COMMANDS = 3
TURNS = 1000


@pytest.fixture
def program(processes):
    """Leaves a recording in which `work` is in several parts, each time with another way into it."""
    program = build("translated/in_parts.c", "-O1", "-g", compilers=GCC)
    puppet = Puppet(processes, program, [DBMBPF, "record", *ALL_MODULES, "--"], env=environment())
    for done in range(1, COMMANDS):  # its first question was a command too
        wait_until(lambda done=done: calls_so_far() == done, puppet.process)
        puppet.ask("work")
    puppet.process.stdin.close()
    assert puppet.process.wait() == 0
    with closing(sqlite3.connect("dbmbpf.data")) as database:
        assert (
            database.execute("SELECT count(*) FROM modules WHERE path = ?", [str(program)]).fetchone()[0] > 1
        )
    return program


def calls_so_far():
    return sum(row["calls"] for row in report_so_far("--by", "function")["rows"] if row["function"] == "work")


def assert_rows_are_whole(times):
    totals = set()
    for by, keys in [
        ("module", ["module"]),
        ("file", ["file"]),
        ("function", ["module", "address"]),
        ("block", ["module", "function", "address"]),
        ("line", ["line"]),
        ("op", ["op"]),
    ]:
        rows = report(by)
        assert max(Counter(tuple(row[key] for key in keys) for row in rows).values()) == 1, by
        totals.add(tuple(sum(int(row[name]) for row in rows) for name in ("instructions", "bytes")))
    assert len(totals) == 1

    [work] = [row for row in report("function") if row["function"] == "work"]
    assert int(work["calls"]) == times * COMMANDS
    executions = {int(row["executions"]) for row in report("block") if row["function"] == "work"}
    assert max(executions) == times * COMMANDS * TURNS
    assert column("instructions", "op")["rdtsc"] >= times * COMMANDS * TURNS
    lines = column("instructions", "function,line")
    assert sum(
        count for (name, line), count in lines.items() if name == "work" and "in_parts.c:" in line
    ) == int(work["instructions"])
    assert_whole()


def assert_exports_agree():
    functions = column("instructions", "function")
    total, work = sum(functions.values()), functions["work"]

    listing = run(
        "callgrind_annotate", "--threshold=100", "--auto=no", "--show=instructions", export("callgrind")
    )
    figures = [
        (line.split()[0].replace(",", ""), line) for line in listing.stdout.splitlines() if line.strip()
    ]
    assert [int(count) for count, line in figures if "PROGRAM TOTALS" in line] == [total]
    assert [int(count) for count, line in figures if ":work " in line] == [work]

    options = ["-top", "-nodefraction=0", "-symbolize=none", "-sample_index=instructions"]
    listing = run(pprof_reader(), *options, export("pprof")).stdout
    assert f"of {total} total" in listing
    assert re.findall(r"(?m)^ *(\d+) .* work$", listing) == [str(work)]

    tables = tables_of_page(Path(export("html")).read_bytes())
    rows = [row for rows in tables.values() for row in rows]
    whole = [
        row for row in rows if row.get("function") == "work" and not row.keys() & {"line", "op", "block"}
    ]
    assert whole
    assert {row["instructions"] for row in whole} == {work}
    functions, lines = tables["code functions"], tables["code lines"]
    [number] = [number for number, row in enumerate(functions) if row["function"] == "work"]
    assert sum(row["instructions"] for row in lines if row["in_function"] == number) == work


def test_module_in_several_parts(program):
    assert_rows_are_whole(1)
    assert_exports_agree()
    before = column("instructions", "module")
    Path("dbmbpf.data").rename("parts.data")

    record_all(program, input="work\n" * COMMANDS)
    after = column("instructions", "module")
    assert after[str(program)] == before[str(program)]
    Path("dbmbpf.data").rename("whole.data")
    for by in ("module", "function"):
        rows = document("diff", "parts.data", "whole.data", "--by", by, "--limit", "0")["rows"]
        [row] = [row for row in rows if row[by] in ("work", program.name) and row["metric"] == "instructions"]
        assert row["old_total"] == row["new_total"] > 0

    run(DBMBPF, "merge", "-o", "dbmbpf.data", "parts.data", "whole.data")
    assert column("instructions", "module") == Counter(before) + Counter(after)
    assert_rows_are_whole(2)
    assert_exports_agree()


def test_names_of_stripped_code():
    source = PROGRAMS / "translated/loading.c"
    library = compile_to("work.so", "gcc", source, "-O0", "-g", "-shared", "-fPIC", "-DLIBRARY=5")
    program = build(source, "-O2", compilers=GCC)
    [hidden] = [
        int(line.split()[0], 16) for line in run("nm", library).stdout.splitlines() if "opaque" in line
    ]

    def names():
        record_all(program, library)
        return {row["function"] for row in report("function") if row["module"] == str(library)}

    assert names() >= {"work", "opaque", ".plt"}
    run("objcopy", "--only-keep-debug", library, "work.debug")
    run("strip", library)
    assert names() >= {"work", f"work.so+{hidden:#x}"}
    run("objcopy", "--add-gnu-debuglink=work.debug", library)
    assert names() >= {"work", "opaque"}
    assert any(file.endswith("loading.c") for file in column("instructions", "file"))
