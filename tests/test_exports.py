"""`report --format callgrind`, `pprof` and `perfetto`, each through its real reader; and the JSON's page."""

import itertools
import json
import os
import pty
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness.commands import BIN, DBMBPF, ROOT, build, column, document, error_of, record, report, run, write
from harness.exports import NAMES, export, pprof_reader, record_example

FORMATS = ["html", "callgrind", "pprof", "perfetto", "zray"]


def metrics():
    names = list(report("op")[0])
    return names[names.index("instructions") : names.index("nop") + 1]


def totals():
    rows = report("function")
    return {name: sum(int(row[name]) for row in rows) for name in metrics()}


def annotate(*options):
    done = run("callgrind_annotate", "--show-percs=no", "--threshold=100", *options, export("callgrind"))
    assert not done.stderr
    return done.stdout


def numbers(text):
    return [0 if word == "." else int(word.replace(",", "")) for word in text.split()]


def test_callgrind_has_the_totals_functions_and_lines_of_the_report():
    record_example(options=["--all-code"])
    text = annotate("--auto=no")
    events = re.search(r"Events shown: +(.*)", text)[1].split()
    assert [event.lower() for event in events] == [name.replace("_", "") for name in metrics()]
    assert numbers(re.search(r"(.*)PROGRAM TOTALS", text)[1]) == list(totals().values())
    assert "Notice: Counts are exact." in text

    text = annotate("--auto=yes", "--show=bytes")
    functions = Counter()
    for count, name in re.findall(r"^ *([\d,]+) +[^\s:]+:([\w.+-]+)(?: \[.*)?$", text, re.MULTILINE):
        functions[name] += numbers(count)[0]
    assert +functions == column("bytes", "function")
    assert re.search(r"^ *150,015 +unit\(\);", annotate("--auto=yes", "--show=indirectCall"), re.MULTILINE)


def test_callgrind_addresses_are_those_of_the_instructions():
    record_example()
    listing = run("objdump", "-d", "--disassemble=spend", "program").stdout
    calls = {int(address, 16) for address in re.findall(r"^ +(\w+):.*call +\*", listing, re.MULTILINE)}
    place = 2 + metrics().index("indirect_call")
    rows = [line.split() for line in Path(export("callgrind")).read_text().splitlines() if line[:2] == "0x"]
    found = {int(row[0], 16): int(row[place]) for row in rows if row[place:] and row[place] != "0"}
    assert set(found) <= calls
    assert sum(found.values()) == 150015


@pytest.mark.modules("annotated")
def test_callgrind_gives_each_copy_of_a_block_its_own_line():
    source = """#include <string.h>
        char a[999], b[999];
        int main(int count, char **words) {
            memcpy(a, b, count * 300);
            memset(b, 1, count * 500);
            char *to = a; long length = 700;
            asm volatile("rep stosb" : "+D"(to), "+c"(length) : "a"(0) : "memory");
        }"""
    record(build(write("copies.c", source), "-O0", "-g"))
    assert numbers(re.search(r"(.*)PROGRAM TOTALS", annotate("--auto=no"))[1]) == list(totals().values())
    text = annotate("--auto=yes", "--show=copyWrittenBytes")
    assert re.findall(r"^ *(\d+) +(mem\w+)", text, re.MULTILINE) == [("300", "memcpy"), ("500", "memset")]


@pytest.mark.parametrize(
    ("name", "blocks", "threads"), [("callgrind", 60000, 1), ("perfetto", 10000, 300), ("html", 10000, 300)]
)
def test_memory_does_not_grow_with_instructions_or_with_threads_times_blocks(name, blocks, threads):
    run(BIN.parent / "tests/unit/large_recording", "dbmbpf.data", blocks, threads, "exact")
    run("prlimit", f"--data={130 << 20}", DBMBPF, "report", "--format", name, "-o", "out")
    assert Path("out").stat().st_size > 10000


def test_callgrind_keeps_odd_names_on_their_lines():
    source = write("odd.c", '#line 1 "(7) a\\nfn=b\\033\\377.c"\nint main(void) { return 0; }\n')
    record(build(source, "-g").rename("(1) a\nb").resolve())
    assert "(7) a\\x0afn=b\\x1b\\xff.c:main [" in annotate("--auto=no")


def pprof(*options):
    done = run(pprof_reader(), *options, export("pprof"))
    assert not done.stderr
    return done.stdout


def top(index, *options):
    """Flat and cumulative values by name."""
    text = pprof("-top", "-nodefraction=0", "-unit=B", f"-sample_index={index}", *options)
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+% +(.*)", text, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def test_pprof_has_every_column_with_regions_as_callers():
    record_example()
    raw = pprof("-raw")
    types = re.search(r"Samples:\n(.*)", raw)[1].split()
    assert types[-1] == "bytes/bytes[dflt]"
    samples = [numbers(line) for line in re.findall(r"^([\d ]+): [\d ]+$", raw, re.MULTILINE)]
    sums = map(sum, zip(*samples, strict=True))
    assert dict(zip((name.split("/")[0] for name in types), sums, strict=True)) == totals()
    assert "Comment: Counts are exact." in raw

    assert {name: flat for name, (flat, _) in top("bytes").items() if flat} == column("bytes", "function")
    assert {name: both for name, (_, both) in top("indirect_call").items()} == {
        "spend": 150015,
        "region outer": 120000,
        "region inner": 50000,
    } | {f"region {name}": units for units, name in enumerate(NAMES.values(), 1)}
    assert top("indirect_call", "-focus=outer", "-tagfocus=region=inner")["spend"] == (20000, 20000)
    assert re.search(r"150015 +150015 +\d+:\s+unit\(\);", pprof("-sample_index=indirect_call", "-list=spend"))


@pytest.mark.modules("annotated")
def test_pprof_shows_cxx_names_and_code_outside_regions():
    source = write("a.cpp", "namespace n { int f(int a) { return a; } }\nint main() { return n::f(0); }\n")
    record(build(source, "-O0"))
    assert set(top("instructions")) == {"main", "n::f(int)"}


def perfetto(*queries):
    engine = next((BIN.parent / "perfetto").glob("**/trace_processor.wasm"), None)
    if not engine:
        pytest.skip("no Perfetto in the build folder: tools/test fetches it if there is micromamba")
    done = run("node", ROOT / "tests/harness/perfetto.js", engine.parent, export("perfetto"), *queries)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("flags", [[], ["--dbmbpf=bbv"]], ids=["ticks", "clock"])
def test_perfetto_rates_add_up_to_the_report(flags):
    record_example(*flags, options=["--interval", "10k", "--all-code"])
    values, faults, slices = perfetto(
        """SELECT json_group_array(json_array(track.name, tid, ts, value)) FROM counter
           JOIN thread_counter_track AS track ON track.id = track_id JOIN thread USING (utid)""",
        "SELECT json_group_array(name) FROM stats WHERE value AND severity != 'info'",
        "SELECT count(*) FROM slice",
    )
    assert (faults, slices) == ([], 0)
    areas = {}
    for (name, thread), group in itertools.groupby(sorted(values), lambda value: value[:2]):
        points = [value[2:] for value in group]
        assert points[-1][1] == 0
        area = round(
            sum(rate * (end - start) / 1e9 for (start, rate), (end, _) in itertools.pairwise(points))
        )
        areas[name, str(thread)] = area
    spelled = {"'=1+1,<script>": "=1+1,<script>"} | NAMES
    assert areas == {
        (f"{spelled.get(region, region)} {unit}/s", thread): amount
        for unit in ("bytes", "instructions")
        for (region, thread), amount in column(unit, "region,thread").items()
    }
    if flags:
        starts = {
            region: [time for name, _, time, rate in values if name == f"{region} bytes/s" and rate]
            for region in ("outer", "inner")
        }
        assert len(starts["outer"]) > 30
        assert sorted(starts["outer"])[20] < min(starts["inner"])


def test_estimates_are_said_to_be_so_and_have_no_timeline():
    record_example(options=["--every", "2"])
    estimated = next(notice for notice in document("report")["notices"] if notice["kind"] == "estimated")
    for name in ("callgrind", "pprof", "zray"):
        assert estimated["text"] in run(DBMBPF, "report", "--format", name, "-o", "out").stderr
    write("out", "kept")
    assert "without --every" in error_of(DBMBPF, "report", "--format", "perfetto", "-o", "out")
    assert Path("out").read_text() == "kept"


@pytest.mark.parametrize("name", FORMATS)
def test_what_a_format_cannot_do_is_refused(name):
    record_example()
    shutil.copy("dbmbpf.data", "before")
    for option, value in [("--by", "region"), ("--sort", "bytes"), ("--limit", "3")]:
        assert f"takes no {option}" in run(DBMBPF, "report", "--format", name, option, value, status=2).stderr
    assert "would destroy" in error_of(DBMBPF, "report", "--format", name, "-o", "dbmbpf.data")
    assert Path("dbmbpf.data").read_bytes() == Path("before").read_bytes()
    assert "No space" in error_of(DBMBPF, "report", "--format", name, "-o", "/dev/full")
    assert "table, csv or json" in error_of(DBMBPF, "cti", "--format", name)
    assert name in error_of(DBMBPF, "report", "--format", "other")


@pytest.mark.parametrize("name", ["pprof", "perfetto"])
def test_binary_formats_go_to_a_pipe_but_not_to_a_terminal(name):
    record_example()
    command = [DBMBPF, "report", "--format", name]
    assert subprocess.run(command, capture_output=True, check=True).stdout == Path(export(name)).read_bytes()
    ends = pty.openpty()
    done = subprocess.run(command, stdout=ends[1], stderr=subprocess.PIPE, text=True, check=False)
    for end in ends:
        os.close(end)
    assert done.returncode == 2
    assert "give -o" in done.stderr


def test_the_manual_has_every_member_of_the_json():
    record_example()
    whole = document("report")
    page = (ROOT / "docs/exports.md").read_text().partition("## JSON")[2].partition("## Cost")[0]
    assert list(whole) == ["recording", "rows", "notices"]
    listed = {name for cell in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for name in cell.split(", ")}
    assert listed == {f"`{name}`" for name in [*whole, *whole["recording"]]}
