"""`diff`: rows are matched by name, and a gate passes only what it has compared."""

import json
import subprocess
from pathlib import Path

import pytest

from harness.commands import (
    DBMBPF,
    DRIVERS,
    PROGRAMS,
    build,
    column,
    compile_to,
    document,
    parse_csv,
    record,
    run,
    write,
)
from harness.live import doubling
from harness.recordings import alter

pytestmark = pytest.mark.modules("annotated")

GATE = ("--fail-above", "indirect_call=5%")


def make(name, work, *options, flags=("-O2",)):
    record(build("changing.c", *flags), *work.split(), options=("-o", name, *options))


def both(old, new, *options):
    make("old", old, *options)
    make("new", new, *options)


def diff(*options, status):
    return json.loads(run(DBMBPF, "diff", "old", "new", *options, "--format", "json", status=status).stdout)


def verdicts(*options, status, key="region"):
    return {row[key]: row["verdict"] for row in diff(*options, status=status)["rows"]}


def said(result):
    return " ".join(notice["text"] for notice in result["notices"])


def test_code_that_loses_its_twin_does_not_pass_for_a_saving():
    main = """#include <dbmbpf.h>
        void work(void);
        int main(void) { DBMBPF_BEGIN("a"); work(); DBMBPF_END("a"); }"""
    work = write("work.c", "volatile long cell; void work(void) { while (++cell < 1000); }")
    for name, mode in (("old", "count"), ("new", "notes")):
        run(DRIVERS[".c"], "-O2", f"--dbmbpf={mode}", "-c", work, "-o", "work.o")
        record(build(write("main.c", main), Path("work.o").resolve()), options=("-o", name))
    assert "--dbmbpf=notes" in diff("--fail-above", "bytes=5%", status=2)["notices"][0]["text"]


def test_builds_are_matched_by_name_and_per_entry():
    make("old", "a 10 100 b 3 100")
    make("new", "b 7 150 a 30 100", flags=("-O0",))
    rows = diff(*GATE, status=1)["rows"]
    assert [(r["region"], r["old"], r["new"], r["change"], r["verdict"]) for r in rows] == [
        ("b", 100, 150, 0.5, "regression"),
        ("a", 100, 100, 0, "pass"),
    ]
    assert (rows[0]["old_entries"], rows[0]["new_entries"], rows[0]["new_total"]) == (3, 7, 1050)
    assert verdicts(*GATE, "--only", "a", status=0) == {"a": "pass"}
    assert verdicts(*GATE, "--only", "a", "--total", status=1) == {"a": "regression"}
    assert "+50.00%" in run(DBMBPF, "diff", "old", "new", *GATE, status=1).stdout
    assert {row["metric"] for row in diff(status=0)["rows"]} == {"bytes", "instructions"}


@pytest.mark.parametrize(
    ("old", "new", "limit", "status"),
    [
        (100, 105, "5", 0),
        (100, 106, "5", 1),
        (1000, 1001, "0.1", 0),
        (1000, 1001, ".0999", 1),
        (100, 100, "0", 0),
        (100, 1, "0", 0),
        (0, 0, "0", 0),
        (0, 1, "1000", 1),
    ],
)
def test_limit(old, new, limit, status):
    both(f"a 3 {old}", f"a 7 {new}")
    diff("--fail-above", f"indirect_call={limit}%", status=status)


def test_new_and_gone_rows_are_named():
    both("a 1 9 b 1 9", "a 1 9 c 1 9")
    assert verdicts(*GATE, status=0) == {"a": "pass", "b": "gone", "c": "new"}
    assert "Gone, so not compared: b." in said(diff(*GATE, "--same-rows", status=2))
    assert "no row named 'b'" in said(diff(*GATE, "--only", "a", "--only", "b", status=2))


@pytest.mark.parametrize(("new", "reason"), [("b 1 9", "no row has figures"), ("", "no instructions")])
def test_nothing_in_common_is_no_pass(new, reason):
    both("a 1 9", new)
    assert reason in said(diff(*GATE, status=2))
    diff(status=2)


def test_whole_process_is_compared_in_total():
    both("a 1 100", "a 2 100", "--all-code")
    rows = {row["region"]: row for row in diff(*GATE, status=1)["rows"]}
    assert (rows["(all)"]["per"], rows["(all)"]["change"], rows["a"]["change"]) == ("total", 1, 0)


@pytest.mark.parametrize(
    ("by", "per", "old", "new"),
    [
        ("function", "call", 100, 110),
        ("region,function", "entry", 100, 110),
        ("process,thread,host,region", "entry", 100, 110),
        ("line", "total", 200, 550),
        ("op", "total", 200, 550),
    ],
)
def test_other_views(by, per, old, new):
    make("old", "a 2 100", flags=("-O1", "-g"))
    make("new", "a 5 110", flags=("-O1", "-g"))
    rows = parse_csv(run(DBMBPF, "diff", "old", "new", "--by", by, *GATE, "--format", "csv", status=1).stdout)
    assert list(rows[0])[: by.count(",") + 1] == by.split(",")
    assert (rows[0]["per"], float(rows[0]["old"]), float(rows[0]["new"])) == (per, old, new)


def test_a_function_without_calls_is_compared_in_total():
    both("a 2 100", "a 2 100")
    rows = diff("--by", "function", "--fail-above", "bytes=0%", status=0)["rows"]
    assert {row["function"]: row["per"] for row in rows} == {
        "main": "total",
        "spend": "call",
        "unit_of_work": "call",
    }


@pytest.mark.parametrize(("flags", "expected"), [(["-g"], {"small.c": 1, "large.c": 0}), ([], {None: 0.001})])
def test_static_functions_of_one_name(flags, expected):
    part = '#include "{}"\nNOINLINE static void step(long n) {{\n'
    part += "static void (*volatile f)(void) = unit_of_work;\n"
    part += "while (n--) f(); escape(&f); }}\nvoid {}(long n) {{ step(n); }}\n"
    parts = [write(f"{name}.c", part.format(PROGRAMS / "spend.h", name)) for name in ("small", "large")]
    main = write("main.c", "void small(long), large(long);\nint main(int n) { small(n); large(999); }\n")
    program = compile_to("program", DRIVERS[".c"], main, *parts, "-O1", "-w", "-ffreestanding", *flags)
    record(program, options=("-o", "old"), status=None)
    record(program, "more", options=("-o", "new"), status=None)
    rows = diff("--by", "function", "--only", "step", *GATE, status=int(bool(flags)))["rows"]
    assert {row["file"]: row["change"] for row in rows} == expected


def test_estimates_are_compared_with_their_errors(monkeypatch):
    monkeypatch.setenv("UNEVEN", "1")
    make("old", "a 20000 100")
    make("new", "a 20000 100", "--every", "20")
    (row,) = diff("--metrics", "bytes", status=0)["rows"]
    assert row["old_error"] == 0
    assert 0 < row["change_error"] < 0.4
    # The same recordings, with limits just beyond and just within the interval. Doubling keeps them positive.
    alter("old", "UPDATE sets SET entries = 2 * entries, counted_entries = 2 * counted_entries")
    (row,) = diff("--metrics", "bytes", status=0)["rows"]
    for errors, status in [(-1.1, 1), (-0.9, 2), (0.9, 2), (1.1, 0)]:
        limit = 100 * (row["change"] + errors * row["change_error"])
        (judged,) = diff("--fail-above", f"bytes={limit:.4f}%", status=status)["rows"]
        assert judged["doubt"] == ("too_loose" if status == 2 else None)
    assert diff("--fail-above", "loads=900%", status=2)["rows"][0]["doubt"] == "no_error"


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        ("INSERT INTO losses VALUES (1, 'threads', '', 2, 0)", 2, "counts of new were lost"),
        ("INSERT INTO losses VALUES (0, 'ticks', '', 2, 0)", 0, "new: Lost"),
        ("UPDATE info SET finished = 0", 2, "new is unfinished"),
        ("UPDATE sets SET entries = 0", 2, "never entered"),
        ("UPDATE info SET scope = 0; UPDATE sets SET open_at_start = 1", 2, "within the error"),
    ],
)
def test_flawed_recordings(change, status, reason):
    both("a 2 9", "a 2 9")
    alter("new", change)
    assert reason in said(diff(*GATE, status=status))


TIMED, STOPPED = "the time was up", "it was stopped"


@pytest.mark.parametrize(
    ("ending", "seconds", "units", "total", "verdict"),
    [
        (TIMED, 3, 3000, False, "pass"),
        (TIMED, 0.5, 900, False, "regression"),
        (TIMED, 0.5, 900, True, "unknown"),
        (TIMED, 1, 1000, True, "pass"),
        (STOPPED, 2, 2000, False, "unknown"),
        (STOPPED, 0.5, 1000, False, "unknown"),
        (STOPPED, 2, 1000, False, "pass"),
        (STOPPED, 2, 3000, False, "regression"),
        (STOPPED, 0.5, 1000, True, "pass"),
    ],
)
def test_attaches_of_unequal_length(ending, seconds, units, total, verdict):
    """The old one has 1,000 units in one second."""
    both("a 1 1000", f"a 1 {units}", "--all-code")
    for name, length in (("old", 1), ("new", seconds)):
        alter(name, f"UPDATE info SET scope = 0, ending = '{ending}', duration_ns = {int(length * 1e9)}")
    status = ["pass", "regression", "unknown"].index(verdict)
    (row,) = diff(*GATE, "--only", "(all)", *["--total"] * total, status=status)["rows"]
    assert (row["per"], row["verdict"]) == ("total" if total else "second", verdict)
    assert (row["old"], row["new"]) == (1000, units if total else units / seconds)
    assert row["doubt"] == ("unequal_length" if verdict == "unknown" else None)


@pytest.mark.privileged
def test_an_attach_with_a_time_limit_is_compared_per_second(processes):
    source = write("busy.c", 'int main(void) { write(1, "\\n", 1); for (;;) usleep(1000); }')
    busy = processes.start(build(source, "-O1", "-include", "unistd.h"), stdout=subprocess.PIPE)
    busy.stdout.readline()
    for name, shortest in [("old", 0.2), ("new", 0.6)]:
        for seconds in doubling(shortest):
            run(DBMBPF, "record", "-p", busy.pid, "-d", seconds, "-o", name)
            if column("call", "region", name):
                break
    (row,) = diff("--metrics", "call", status=0)["rows"]
    length = document("report", "new")["recording"]["duration_ns"] / 1e9
    assert (row["per"], row["new"]) == ("second", pytest.approx(row["new_total"] / length))


def test_totals_of_unequal_runs_do_not_pass():
    both("a 1 100", "a 1 150", "--all-code")
    make("again", "a 1 100", "--all-code")
    run(DBMBPF, "merge", "-o", "old", "old", "again")
    assert verdicts(*GATE, "--only", "(all)", status=2) == {"(all)": "unknown"}
    assert verdicts(*GATE, "--only", "(all)", "--total", status=0) == {"(all)": "pass"}
    make("old", "a 1 200", "--all-code")
    alter("new", f"UPDATE info SET ending = '{TIMED}'")
    assert diff(*GATE, "--only", "(all)", status=2)["rows"][0]["doubt"] == "unequal_runs"


def test_different_extents_are_compared_only_per_entry():
    make("old", "a 1 9 b 1 9")
    make("new", "a 1 9 b 1 9", "--all-code")
    assert verdicts(*GATE, status=0) == {"a": "pass", "b": "pass", "(all)": "new"}
    assert "outside regions" in said(diff(*GATE, "--by", "op", status=2))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("old", "two recordings"),
        ("old missing", "missing: no such file"),
        ("program new", "program: it is not a dbmbpf recording"),
        ("old new --fail-above bytes=5", "as in bytes=5%"),
        ("old new --fail-above bytes=-5%", "as in bytes=5%"),
        ("old new --fail-above byte=5%", "no metric 'byte'"),
        ("old new --fail-above bytes=5% --fail-above bytes=6%", "twice"),
        ("old new --by function --metrics self_bytes", "needs --by region"),
        ("old new --by block", "outlast a build"),
        ("old new -o old", "would destroy old"),
        ("old new -o new", "would destroy new"),
        ("old new -o no/folder", "cannot write"),
    ],
)
def test_every_failure_has_status_2(arguments, reason):
    both("a 1 1", "a 1 9")
    before = Path("old").read_bytes()
    assert reason in run(DBMBPF, "diff", *arguments.split(), status=2).stderr
    assert Path("old").read_bytes() == before


def test_names_stay_text():
    name = "=1+1,<script>\x1b[31m"
    both(f"{name} 1 1", f"{name} 1 9")
    for form in ("table", "csv", "json"):
        done = run(DBMBPF, "diff", "old", "new", *GATE, "--format", form, status=1)
        assert "\x1b" not in done.stdout + done.stderr
        assert "Regression" in done.stdout + done.stderr
        assert form != "csv" or parse_csv(done.stdout)[0]["region"].startswith("'=1+1")


def test_merge_of_a_whole_run_and_a_part_is_no_whole_run():
    both("a 1 100", "a 1 100", "--all-code")
    alter("new", f"UPDATE info SET ending = '{TIMED}'")
    for name in ("old", "new"):
        make("again", "a 1 100", "--all-code")
        run(DBMBPF, "merge", "-o", name, name, "again")
    assert diff(*GATE, "--only", "(all)", status=2)["rows"][0]["doubt"] == "unequal_runs"
