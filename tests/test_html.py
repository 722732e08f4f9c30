"""The HTML report: its data against the other reports, and its page in headless Chromium."""

import json
import os
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from harness.browser import CHROMIUM, Browser
from harness.commands import BIN, DBMBPF, build, column, document, error_of, record, run, write
from harness.exports import NAMES, export, record_example
from harness.recordings import alter

pytestmark = pytest.mark.modules("annotated")

SECTIONS = ["overview", "code", "bandwidth", "mix", "latency", "phases", "transfers", "caches", "uncounted"]
SMALL_PROGRAM = """#include <dbmbpf.h>
volatile long cell;
int main(void)
{
    DBMBPF_BEGIN("only");
    cell = 1; /* </script><b>@data@ */
    DBMBPF_END("only");
}



/* far from any code */
"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs the package chromium-headless-shell")
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.complaints() == []
    assert [url for url in chromium.requests() if not re.match(r"file:.*/out\.html$|data:", url)] == []


def make_page(*options):
    """Each section's tables as rows by their columns' names, and its notices by their kinds."""
    run(DBMBPF, "report", "--format", "html", "-o", "out.html", *options)
    text = re.search(r'type="application/json">(.*?)</script>', Path("out.html").read_text())[1]
    page = {}
    for section in json.loads(text)["sections"]:
        parts = page[section["name"]] = {"notices": {one["kind"]: one["text"] for one in section["notices"]}}
        for table in section["tables"]:
            keys = [one["name"] or one["heading"] for one in table["columns"]]
            parts[table["name"]] = [dict(zip(keys, row, strict=True)) for row in table["rows"]]
    return page


def sums(rows, key_of, amount):
    result = Counter()
    for row in rows:
        result[key_of(row)] += row[amount] or 0
    return +result


def texts(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll({selector!r})].map((node) => node.textContent)")


def texts_of_all_sections(browser):
    browser.open(export("html"))
    result = {}
    for route in [*SECTIONS, "code/0", "code/0/0"]:
        browser.go(route)
        [result[route]] = texts(browser, "main")
        assert result[route]
        assert not re.search(r"\b(NaN|undefined|null|Infinity)\b", result[route])
    return result


def record_small(source="small.c"):
    run(BIN / "dbmbpf-cc", "-O2", "-g", "-x", "c", write(source, SMALL_PROGRAM), "-o", "small")
    record("./small")


def test_regions_functions_lines_and_opcodes_equal_the_report():
    record(build("exported.c", "-O2", "-g", "-pthread"))
    page = make_page()
    regions, code = page["overview"]["regions"], page["code"]

    def region(row):
        return regions[row["in_region"]]["region"]

    def line(row):
        function = code["functions"][row["in_function"]]
        return (
            region(function),
            function["function"],
            Path(code["files"][row["in_file"]]["path"]).name,
            row["line"],
        )

    assert sums(regions, lambda row: row["region"], "bytes") == column("bytes", "region")
    assert page["overview"]["total"][0]["bytes"] == sum(column("self_bytes", "region").values())
    assert sums(code["functions"], lambda row: (region(row), row["function"]), "bytes") == column(
        "bytes", "region,function"
    )
    assert sums(page["mix"]["ops"], lambda row: (region(row), row["op"]), "instructions") == column(
        "instructions", "region,op"
    )
    assert sums(code["lines"], line, "bytes") == {
        (name, function, Path(place.split(":")[0]).name, int(place.split(":")[1])): amount
        for (name, function, place), amount in column("bytes", "region,function,line").items()
    }
    assert sums(page["latency"]["bars"], region, "executions") == column("entries", "region")
    [outer] = [row for row in page["latency"]["bars"] if region(row) == "outer"]
    assert outer["from_ns"] - 1 <= column("p50_ns", "region")["outer"] <= outer["to_ns"]


@pytest.mark.parametrize("flags", [[], ["--dbmbpf=bbv"]])
def test_charts_of_bandwidth_add_up_to_the_report(browser, flags):
    record(
        build("exported.c", "-O2", "-g", "-pthread", *flags), options=["--interval", "10000", "--all-code"]
    )
    browser.open(export("html"))
    areas = """Object.values(Chart.instances).map((chart) => Object.fromEntries(chart.data.datasets.map(
        ({label, data}) => [label.replace(/.* (?=[0-9]+$)/, ""),
                            sum(data.slice(1).map((end, i) => data[i].y * (end.x - data[i].x) / 1e9))])))"""

    browser.go("bandwidth")
    regions, threads = browser.evaluate(areas)
    own = column("self_bytes", "region")
    own["(outside regions)"] = own.pop("(all)")
    assert regions == pytest.approx(own, rel=1e-6)
    assert threads == pytest.approx(column("bytes", "thread"))

    browser.go(f"bandwidth/all/{browser.evaluate('regions.map((row) => row.region)').index('outer')}")
    pairs = column("bytes", "region,thread").items()
    assert browser.evaluate(areas)[1] == pytest.approx({key[1]: n for key, n in pairs if key[0] == "outer"})


def test_phases_and_sites_equal_their_commands(browser):
    record(build("seasons.c", "-O2", "-g", "--dbmbpf=bbv"), options=["--interval", "1000", "--cti"])
    page = make_page()
    phases = document("simpoint")["phases"]
    assert [(row["point"], row["weight"]) for row in page["phases"]["phases"]] == [
        (row["point"], row["weight"]) for row in phases
    ]
    stripes = page["phases"]["stripes"]
    assert len(stripes) <= 600
    assert "thinned" in page["phases"]["notices"]
    assert {phases[row["phase"]]["function"] for row in stripes} == {"adds", "loads", "stores"}
    assert {row["site"]: (row["executions"], row["targets"]) for row in page["transfers"]["returns"]} == {
        row["site"]: (row["executions"], row["targets"])
        for row in document("cti", "--by", "site")["rows"]
        if row["kind"] == "return"
    }
    shown = texts_of_all_sections(browser)
    assert "When each phase ran" in shown["phases"]
    assert "hottest targets" in shown["transfers"]


def test_the_keyboard_sorts_and_leads_down_to_lines(browser):
    record(build("exported.c", "-O2", "-g", "-pthread"))
    browser.open(export("html"))

    def tab_to(text):
        for _ in range(50):
            browser.press("Tab")
            if browser.evaluate("document.activeElement.textContent") == text:
                return
        pytest.fail(f"Tab never reaches {text}")

    assert texts(browser, "td:first-child") == ["outer", "inner"]
    tab_to("entries")
    browser.press("Enter")
    assert texts(browser, "td:first-child") == ["inner", "outer"]
    browser.press("Enter")
    assert texts(browser, "td:first-child") == ["outer", "inner"]
    assert texts(browser, "th[aria-sort=ascending]") == ["entries"]
    for step in ("outer", "inner"):
        tab_to(step)
        browser.follow(lambda: browser.press("Enter"))
    assert texts(browser, ".trail > *") == ["Regions", "outer", "inner"]
    assert '    DBMBPF_BEGIN("inner");' in texts(browser, "td.source")
    browser.follow(lambda: browser.evaluate("history.back()"))
    assert texts(browser, "h2") == ["Functions in outer"]


def test_names_stay_text(browser):
    more = ["</script><img src=x>", "<!--<script>", "@script@", "__proto__"]
    record(build("exported.c", "-O2", "-g", "-pthread"), *NAMES, *more)
    texts_of_all_sections(browser)
    browser.go("overview")
    assert set(texts(browser, "td:first-child")) == {"outer", "inner", *NAMES.values(), *more}
    assert more[0] in texts(browser, "h1")[0]
    assert browser.evaluate("[document.scripts.length, document.images.length]") == [3, 0]
    assert "Permission is hereby granted" in texts(browser, "footer")[0]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_fits_a_narrow_window(browser, scheme):
    record_example()
    browser.open(export("html"), width=360, scheme=scheme)

    def is_dark():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert is_dark() == (scheme == "dark")
    browser.evaluate("document.getElementById('theme').click()")
    assert is_dark() == (scheme == "light")
    for route in [*SECTIONS, "code/0/0"]:
        browser.go(route)
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360


def test_estimates_have_errors_and_missing_data_has_a_remedy(browser):
    record(build("exported.c", "-O2", "-pthread"), *["often"] * 1000, options=["--every", "4"])
    shown = texts_of_all_sections(browser)
    assert texts(browser, "#trust") == ["Estimated"]
    for route in ("overview", "code/0", "code/0/0", "mix"):
        assert re.search(r"±\d", shown[route])
    assert "without --every" in shown["bandwidth"]
    assert "without --every" in shown["phases"]
    assert "record --cti" in shown["transfers"]
    assert "record --trace" in shown["caches"]
    assert "with -g" in shown["code"]
    assert "with -g" in shown["code/0/0"]


def test_a_recording_without_counts_has_a_page(browser):
    source = '#include <dbmbpf.h>\nint main(int n, char **) { if (n > 1) { DBMBPF_SCOPE("never"); } }'
    record(build(write("idle.cpp", source)))
    shown = texts_of_all_sections(browser)
    for route in ("bandwidth", "mix", "phases", "transfers"):
        assert "Nothing was counted" in shown[route]
    assert "DBMBPF_BEGIN" in shown["latency"]


def test_time_only_and_merged_recordings_have_pages(browser):
    record(build("exported.c", "-O2", "-g", "-pthread", "--dbmbpf=notes"), options=["--mode", "sampled"])
    assert "--dbmbpf=notes" in texts_of_all_sections(browser)["mix"]

    for name in ("one.data", "two.data"):
        record_example(options=["-o", name])
    run(DBMBPF, "merge", "one.data", "two.data")
    assert "Bandwidth by region" in texts_of_all_sections(browser)["bandwidth"]
    assert "2 recordings from 1 host" in texts(browser, "h1")[0]


def test_a_busy_line_leads_to_its_place_in_a_long_function(browser):
    lines = [f"cells[{i}] = 1;" for i in range(400)]
    lines[350] = "for (int i = 0; i < 400; i++) cells[i] = 2;"
    source = write("long.c", "volatile long cells[400];\nint main(void) {\n" + "\n".join(lines) + "\n}\n")
    record(build(source, "-O2", "-g"))
    browser.open(export("html"))
    browser.go("code/0/0")
    assert texts(browser, "td a")[0] == "long.c:353"
    browser.evaluate("document.querySelector('td a').click()")
    assert texts(browser, "tr:focus .source") == [lines[350]]


def test_a_trace_gives_the_rows_of_cachesim(browser):
    record(build("caches.c", "-O1", "-g", "-pthread", "--dbmbpf=trace"), options=["--trace"])
    caches = make_page()["caches"]
    for by in ("region", "function", "line"):
        expected = [row["llc_misses"] for row in document("cachesim", "--by", by)["rows"]]
        assert [row["llc_misses"] for row in caches[f"{by}s"]] == expected
    assert "LLC 8 MiB" in texts_of_all_sections(browser)["caches"]


def test_large_recordings_are_cut_and_say_so(browser):
    record(build("exported.c", "-O2", "-g", "-pthread"), *(f"region {i}" for i in range(1, 601)))
    page = make_page()
    assert len(page["overview"]["regions"]) == 500
    assert "smallest 102 of 602 regions" in page["overview"]["notices"]["rows_left_out"]
    assert {row["in_region"] for row in page["code"]["functions"]} == set(range(500))
    assert sum(row["self_bytes"] for row in page["bandwidth"]["slices"]) == pytest.approx(
        page["overview"]["total"][0]["bytes"]
    )

    browser.open("out.html")
    assert len(texts(browser, "tbody tr")) == 25
    browser.evaluate("document.querySelector('.tools button').click()")
    assert len(texts(browser, "tbody tr")) == 225
    browser.evaluate("document.querySelector('input').focus()")
    browser.call("Input.insertText", text="ON 59")
    assert texts(browser, "td:first-child") == [f"region {i}" for i in range(599, 589, -1)]


def test_phases_of_a_huge_recording_are_left_to_simpoint():
    run(BIN.parent / "tests/unit/large_recording", "dbmbpf.data", 10, 1, "exact")
    # Counters outside regions, which nothing reads.
    alter("dbmbpf.data", "INSERT INTO counters SELECT min(id), 1, zeroblob(17000000) FROM sets")
    page = make_page()
    assert "dbmbpf simpoint" in page["phases"]["notices"]["missing"]
    assert page["bandwidth"]["slices"]


def test_only_source_near_counted_lines_is_taken(browser):
    record_small()
    assert "lines of your source" in run(DBMBPF, "report", "--format", "html").stderr
    code = make_page()["code"]
    assert [row["remark"] for row in code["files"]] == [None]
    assert "far from any code" not in Path("out.html").read_text()
    browser.open("out.html")
    browser.go("code/0/0")
    [row] = [text for text in texts(browser, "tr") if "cell = 1" in text]
    assert re.fullmatch(r"10 B8 B8 B(.*%|\u2013)?6    cell = 1; /\* </script><b>@data@ \*/", row)

    bare = make_page("--no-source")["code"]
    assert (bare["text"], bare["lines"]) == ([], code["lines"])
    assert "needs --format html" in error_of(DBMBPF, "report", "--no-source")


def test_files_that_are_not_the_source_are_not_shown():
    record_small()
    source = Path("small.c")

    def remark_after(change):
        source.unlink(missing_ok=True)
        change()
        code = make_page()["code"]
        assert code["text"] == []
        assert code["lines"]
        return code["files"][0]["remark"]

    def make_huge():
        source.write_text(SMALL_PROGRAM)
        os.truncate(source, 1 << 30)

    assert "not found" in remark_after(lambda: None)
    assert "not a C or C++" in remark_after(lambda: source.symlink_to(write("private", SMALL_PROGRAM)))
    assert "not a C or C++" in remark_after(lambda: os.mkfifo(source))
    assert "not text" in remark_after(lambda: source.write_text(SMALL_PROGRAM + "\0"))
    assert "shorter" in remark_after(lambda: source.write_text("int other;\n"))
    assert "64 MiB" in remark_after(make_huge)

    source.write_text(SMALL_PROGRAM)
    os.utime(source, (0, Path("small").stat().st_mtime + 100))
    assert "may have moved" in make_page()["code"]["files"][0]["remark"]

    record_small("notes.txt")
    assert make_page()["code"]["text"] == []


def test_a_relative_name_is_found_from_the_program(monkeypatch):
    Path("src").mkdir()
    Path("out").mkdir()
    write("src/small.c", SMALL_PROGRAM)
    run(BIN / "dbmbpf-cc", "-O2", "-g", "-fdebug-compilation-dir=.", "src/small.c", "-o", "out/small")
    record("out/small")
    Path("a/b").mkdir(parents=True)
    shutil.copy("dbmbpf.data", "a/b")
    monkeypatch.chdir("a/b")
    assert any("cell = 1" in row["text"] for row in make_page()["code"]["text"])


def test_damaged_intervals_are_an_error():
    record(build("seasons.c", "-O2", "--dbmbpf=bbv"), options=["--interval", "100000"])
    with closing(sqlite3.connect("dbmbpf.data")) as database, database:
        database.execute("UPDATE pieces SET changes = x'ff'")
    write("out.html", "kept")
    assert "dbmbpf.data" in error_of(DBMBPF, "report", "--format", "html", "-o", "out.html")
    assert Path("out.html").read_text() == "kept"
