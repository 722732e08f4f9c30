"""zray.h and `report --format zray`."""

import re
from pathlib import Path

import pytest

from harness.commands import BIN, DBMBPF, GCC, ROOT, build, column, error_of, parse_csv, record, report, run
from harness.exports import export, record_example

pytestmark = pytest.mark.modules("annotated")

HEADER = (
    "App name,Thread Iter,Entry type,Region,Group ID,Counter Index,Function,Time Elapsed (ns),Total Insns,"
    "Counter Insns,ZRay Counters Incremented,Estimated Load BW (MB/s),Estimated Store BW (MB/s),Read Bytes,"
    "Written Bytes,Loads,Stores,Int Insns,FP Insns,Cast Inst,Global Read,Global Write,Stack Read,Stack Write,"
    "Heap Read,Heap Write,Intrinsic Load,Instrinsic Store\n"
)


def rows_of(kind):
    text = Path(export("zray")).read_bytes().decode()
    assert text.startswith(HEADER)
    return [row for row in parse_csv(text) if row["Entry type"] == kind]


def test_zray_markers_give_known_figures():
    record(build("zray_scale.c"))
    regions = {row["Group ID"]: row for row in rows_of("Region")}
    scale, copy = regions["15"], regions["7"]
    assert {row["Region"] for row in regions.values()} == {"0", "1"}
    assert [scale[name] for name in ("App name", "Thread Iter", "Function")] == ["program", "0", "scale"]
    assert [scale[name] for name in ("Written Bytes", "Stores", "FP Insns")] == ["8000", "1000", "1000"]
    assert [copy[name] for name in ("Intrinsic Load", "Instrinsic Store")] == ["8000", "8000"]
    assert [scale[name] for name in ("Counter Index", "Counter Insns")] == ["NA", "NA"]
    seconds = int(scale["Time Elapsed (ns)"]) / 1e9
    assert float(scale["Estimated Store BW (MB/s)"]) == pytest.approx(8000 / 2**20 / seconds)


def test_zray_header_does_nothing_with_another_compiler():
    run(build("zray_scale.c", "-Wall", "-Werror", f"-I{ROOT}/include", compilers=GCC))


def test_zray_columns_are_what_the_manual_says():
    record_example()
    page = (ROOT / "docs/zray.md").read_text()
    assert all(f"`{name}`" in page for name in HEADER.strip().split(","))
    sums = re.findall(r"^\| `([A-Z][^`]*)` \| `([a-z_ +]+)` \|", page, re.MULTILINE)
    regions, blocks, ours = rows_of("Region"), rows_of("Basic Block"), report("region,thread")
    assert len(sums) == 17
    assert {row["Thread Iter"] for row in regions} == {"0", "1"}
    for theirs, terms in sums:
        expected = [(row["region"], sum(int(row[term]) for term in terms.split(" + "))) for row in ours]
        assert sorted((row["Group ID"], int(row[theirs])) for row in regions) == sorted(expected)
    for region in regions:
        own = [row for row in blocks if all(row[key] == region[key] for key in ("Thread Iter", "Region"))]
        assert sum(int(row["Total Insns"]) for row in own) == int(region["Total Insns"])
        assert len({row["Counter Index"] for row in own}) == len(own)
        assert {row["Time Elapsed (ns)"] for row in own} == {"NA"}
    executions = sum(column("executions", "region,block").values())
    assert sum(int(row["ZRay Counters Incremented"]) for row in blocks) == executions
    assert {"'=1+1,<script>", "two\nfn=lines", "\\x1b[31mred", "bad\\xff"} < {r["Group ID"] for r in regions}


def test_zray_refuses_more_rows_than_memory_would_hold():
    run(BIN.parent / "tests/unit/large_recording", "dbmbpf.data", 10000, 1000, "exact")
    assert "8 MiB of counters" in error_of(DBMBPF, "report", "--format", "zray")
