"""`dbmbpf cti`: control transfers by kind and by site, from recordings made without `record --cti`."""

from pathlib import Path

import pytest

from checker.counts import TRANSFERS, Transfer, measure
from harness.commands import CLANG, DBMBPF, build, column, document, error_of, parse_csv, record, run

pytestmark = pytest.mark.modules("annotated")


def cti(by, *options):
    return parse_csv(run(DBMBPF, "cti", "--by", by, "--format", "csv", *options).stdout)


def sites_by_function():
    sites = {}
    for row in sorted(cti("site"), key=lambda row: int(row["address"], 16)):
        taken = int(row["taken"]) if row["taken"] else None
        sites.setdefault(row["function"], []).append(Transfer(row["kind"], int(row["executions"]), taken))
    return sites


def summary_of(result):
    return {row["kind"]: row for row in result["summary"]}


def notices_of(result):
    return {notice["kind"]: notice["text"] for notice in result["notices"]}


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("callbacks.c", "-O0 -g"),
        ("computed_goto.c", "-O2"),
        ("exceptions.cpp", "-O2"),
        ("jump_tables.c", "-O2 -g -fno-pic -no-pie"),
        ("tail_calls.c", "-Os"),
        ("vectors.c", "-O3"),  # its twin's loops are unrolled
    ],
)
def test_every_site_and_function_equals_the_checker(source, flags):
    truth = measure([build(f"exact/{source}", *flags.split(), compilers=CLANG, name="plain")])
    record(build(f"exact/{source}", *flags.split()))

    assert {
        truth.binary.main_name(name): sites for name, sites in sites_by_function().items()
    } == truth.transfers
    for row in cti("function"):
        name = truth.binary.main_name(row["function"])
        sites = truth.transfers.get(name, [])
        assert {kind: int(row[kind]) for kind in TRANSFERS} == {
            k: truth.functions[name][k] for k in TRANSFERS
        }
        assert int(row["cond_taken"]) == sum(site.taken or 0 for site in sites)
        assert int(row["cond_not_taken"]) == int(row["cond"]) - int(row["cond_taken"])


@pytest.fixture
def _branches():
    record(build("branches.c", "-Os", "-g"))


@pytest.mark.usefixtures("_branches")
def test_known_sites():
    sites = sites_by_function()
    assert sites["tail_call_if"] == [Transfer("cond", 100, 30), Transfer("return", 70, None)]
    assert sites["two_branches"][:2] == [Transfer("cond", 100, 25), Transfer("cond", 75, 10)]
    assert sites["through_pointer"] == [Transfer("indirect_call", 100, None), Transfer("return", 100, None)]
    assert sites["leaf"] == [Transfer("return", 130, None)]
    assert sites["in_assembly"] == [Transfer("cond", 7, None), Transfer("return", 7, None)]

    [call] = [row for row in cti("site") if row["kind"] == "indirect_call"]
    assert Path(call["file"]).read_text().splitlines()[int(call["line"]) - 1].strip() == "pointer();"
    assert call["site"].startswith("through_pointer+0x")
    assert (call["targets"], call["repeats"], call["target_1"]) == ("", "", "")


@pytest.mark.usefixtures("_branches")
def test_regions_include_nested_ones_and_the_summary_counts_once():
    result = document("cti")
    rows = {row["region"]: row for row in result["rows"]}
    summary = summary_of(result)
    assert [rows["inner"][kind] for kind in ("call", "indirect_call", "return", "cond")] == [100, 100, 200, 0]
    assert (rows["outer"]["indirect_call"], rows["outer"]["self_indirect_call"]) == (100, 0)
    assert rows["inner"]["return_share"] == pytest.approx(200 / rows["inner"]["instructions"], abs=1e-6)
    assert summary["indirect_jump_or_call"]["executions"] == 100
    assert summary["return"]["executions"] == 70 + 100 + 100 + 130 + 7
    assert summary["indirect"]["executions"] == 100 + summary["return"]["executions"]
    assert summary["instructions"]["executions"] == sum(column("instructions", "function").values())
    assert summary["indirect"]["repeat_rate"] is None
    assert "record --cti" in notices_of(result)["no_targets"]
    for by in ("function", "site", "thread,region,site", "process"):
        assert document("cti", "--by", by)["summary"] == result["summary"], by


@pytest.mark.usefixtures("_branches")
def test_a_branch_in_inline_assembly_has_no_direction():
    result = document("cti", "--by", "function")
    [row] = [row for row in result["rows"] if row["function"] == "in_assembly"]
    assert [row[name] for name in ("cond", "cond_taken", "cond_not_taken", "cond_unknown")] == [7, 0, 0, 7]
    assert notices_of(result)["unknown_direction"].endswith(": 7.")


def test_a_sample_gives_estimates_that_agree_with_the_report():
    record(build("branches.c", "-Os", "-g"), options=["--every", "4"])
    result = document("cti", "--by", "region,site")
    [call] = [row for row in result["rows"] if (row["region"], row["kind"]) == ("inner", "indirect_call")]
    assert call["executions"] == column("indirect_call", "region")["inner"] == 100
    assert "estimated" in notices_of(result)


@pytest.mark.usefixtures("_branches")
def test_table_and_options():
    table = run(DBMBPF, "cti", "--by", "site", "--sort", "taken_rate", "-n", "2").stdout
    assert all(words in table for words in ("cond_not_taken", "branches.c:", "Rows left out"))
    assert "function, site, joined by commas, not 'block'" in error_of(DBMBPF, "cti", "--by", "block")
    assert "not 'site'" in error_of(DBMBPF, "report", "--by", "site")
    assert "needs --by site" in error_of(DBMBPF, "cti", "--hottest", "2")
    assert "would destroy" in error_of(DBMBPF, "cti", "-o", "dbmbpf.data")
    assert "missing.data" in error_of(DBMBPF, "cti", "missing.data")
