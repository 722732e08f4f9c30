"""`report`: every view of one recording tells the same story."""

import re
import shutil
from pathlib import Path

import pytest

from harness.commands import (
    DBMBPF,
    PROGRAMS,
    build,
    column,
    counted,
    document,
    launcher,
    parse_csv,
    record,
    report,
    run,
    spent,
)
from harness.live import Collector, Puppet
from harness.scenes import column_so_far

FIGURES = [
    "instructions",
    "loads",
    "stores",
    "read_bytes",
    "written_bytes",
    "bytes",
    "cond",
    "call",
    "return",
]


@pytest.fixture
def _nesting():
    """A recording whose program is gone, as it is when the file is read on another machine."""
    program = build("regions.c", "-O2", "-g")
    record(program, "nesting")
    program.unlink()


def totals(rows, prefix=""):
    return {name: sum(int(row[prefix + name]) for row in rows) for name in FIGURES}


def line_of(source, text):
    return 1 + [text in line for line in (PROGRAMS / source).read_text().splitlines()].index(True)


@pytest.mark.usefixtures("_nesting")
@pytest.mark.parametrize(
    "by",
    ["thread", "process", "function", "block", "line", "op", "function,op", "thread,region", "region,line"],
)
def test_every_view_has_the_same_totals(by):
    rows = report(by)
    keys = by.split(",")
    assert list(rows[0])[: len(keys)] == keys
    expected = totals(report("region"), "self_")
    assert all(expected.values())
    assert totals(rows, "self_" if "region" in keys else "") == expected


@pytest.mark.usefixtures("_nesting")
def test_work_is_found_at_its_place():
    assert spent("region,function") == {
        ("outer", "spend"): 663,
        ("middle", "spend"): 660,
        ("inner", "spend"): 700,
    }
    assert spent("op") == {"call": 763}
    [(line, calls)] = spent("line").items()
    assert line.endswith(f"spend.h:{line_of('spend.h', 'unit();')}")
    assert calls == 763
    blocks = [row for row in report("block") if row["indirect_call"] != "0"]
    assert {row["function"] for row in blocks} == {"spend"}
    assert sum(int(row["executions"]) for row in blocks) == 763
    assert column("calls", "function")["spend"] == 3 + 2 * 6 + 7


@pytest.mark.usefixtures("_nesting")
def test_default_table_answers_which_region_moves_most():
    table = run(DBMBPF, "report").stdout
    heading = re.search(r"^ *region .*", table, re.M)[0]
    for word in [
        "entries",
        "time",
        "p50",
        "p99",
        "instructions",
        "read",
        "written",
        "per entry",
        "bandwidth",
    ]:
        assert word in heading
    traffic = column("bytes", "region")
    assert re.findall(r"^ *(inner|middle|outer) ", table, re.M) == sorted(
        traffic, key=traffic.get, reverse=True
    )
    assert "Counts are exact." in table


@pytest.mark.usefixtures("_nesting")
def test_json_and_csv_agree():
    as_json, as_csv = counted(document("report", "--by", "function")["rows"]), report("function")
    assert [list(row) for row in as_json] == [list(row) for row in as_csv]
    for ours, theirs in zip(as_json, as_csv, strict=True):
        assert [ours[name] for name in FIGURES] == [int(theirs[name]) for name in FIGURES]


@pytest.mark.usefixtures("_nesting")
def test_sort_and_limit():
    by_entries = [row["region"] for row in report("region", "--sort", "entries")]
    assert by_entries == ["inner", "middle", "outer"]
    assert [row["region"] for row in report("region", "--sort", "indirect_call")] == [
        "inner",
        "outer",
        "middle",
    ]
    assert report("op", "--limit", "2") == report("op")[:2]
    assert "left out" in run(DBMBPF, "report", "--by", "op", "--limit", "2").stdout


@pytest.mark.usefixtures("_nesting")
def test_report_from_and_to_named_files():
    expected = report("region")
    shutil.move("dbmbpf.data", "odd ?name%20#.data")
    assert run(DBMBPF, "report", "odd ?name%20#.data", "--format", "csv", "-o", "out.csv").stdout == ""
    assert parse_csv(Path("out.csv").read_text()) == expected


def test_names_are_demangled():
    record(build("unwinding.cpp"), "scope")
    demangled = {row["function"]: row["demangled"] for row in report("function")}
    assert demangled["_ZL12throw_if_oddl"] == "throw_if_odd(long)"
    table = run(DBMBPF, "report", "--by", "function", "-n", 0).stdout
    assert "throw_if_odd(long)" in table
    assert "_ZL12" not in table


def test_mix_by_place_and_by_kind_of_operation():
    record(build("mix.c"))
    rows = {row["function"]: row for row in report("function")}
    places = ["global_loads", "global_stores", "other_loads", "other_stores", "stack_loads", "stack_stores"]
    return_address = 1
    assert [int(rows["places"][name]) for name in places] == [100, 200, 300, 400, 500 + return_address, 600]
    kinds = ["integer_ops", "float_ops", "vector_ops", "conversion_ops"]
    assert [int(rows["kinds"][name]) for name in kinds] == [1, 2, 3, 4]


def test_times_are_consistent(processes):
    """A sleep gives a lower bound, which holds however busy the machine is."""
    puppet = Puppet(processes, build("puppet.c"), launcher())
    for microseconds in [2000] * 9 + [50_000]:
        puppet.ask("sleep-in-region", microseconds)
    puppet.finish()
    whole = document("report")
    [row] = whole["rows"]
    bucket = 0.95
    assert 2e6 * bucket <= row["p50_ns"] <= row["p99_ns"]
    assert row["p99_ns"] >= 50e6 * bucket
    assert 68e6 * bucket <= row["time_ns"] <= whole["recording"]["duration_ns"]
    assert row["bytes_per_entry"] == pytest.approx(row["bytes"] / 10)
    assert row["bytes_per_second"] == pytest.approx(row["bytes"] / row["time_ns"] * 1e9)


@pytest.mark.modules("annotated")
def test_uncounted_functions_are_named_and_their_callees_counted():
    record(build("uncounted.c"))
    assert spent("function") == {"spend": 13}
    assert not {"bare", "leaps", "labelled"} & column("instructions", "function").keys()
    table = run(DBMBPF, "report").stdout
    assert all(name in table for name in ["bare", "leaps", "labelled"])


@pytest.mark.modules("annotated")
def test_loop_in_inline_assembly_is_not_called_exact():
    record(build("hidden_loop.c"))
    whole = document("report", "--by", "function")
    assert not whole["recording"]["counted_exactly"]
    assert {row["function"]: row["exact"] for row in counted(whole["rows"])} == {
        "main": True,
        "count_down": False,
    }


@pytest.mark.privileged
def test_probes_and_ticks_reach_the_report(processes):
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
        puppet.ask("enter")
        puppet.repeat_until(lambda: "spend" in column_so_far("ticks", "function"), "spend", 20_000_000)
        puppet.ask("leave")
    assert column("probed_entries", "region") == {"work": 1, "long": 1}
    assert column("probed_p50_ns", "region").keys() == {"work", "long"}
    ticked = {row["function"] for row in report("block") if int(row["ticks"])}
    assert "spend" in ticked
    facts = document("report")["recording"]
    assert (
        round(facts["uncounted_share"] * facts["ticks"])
        <= facts["ticks"] - column("ticks", "function")["spend"]
    )
