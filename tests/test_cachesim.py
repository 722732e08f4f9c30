"""dbmbpf cachesim on real programs. The unit tests have the simulator's exact answers."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.commands import (
    CLANG,
    DBMBPF,
    PROGRAMS,
    build,
    column,
    document,
    error_of,
    parse_csv,
    record,
    run,
)

pytestmark = pytest.mark.modules("annotated")

LINE = 64
MIB = 1 << 20
SOURCE = (PROGRAMS / "caches.c").read_text().splitlines()


@pytest.fixture
def program():
    return build("caches.c", "-O1", "-g", "-pthread", "--dbmbpf=trace")


def rows_of(*arguments):
    return parse_csv(run(DBMBPF, "cachesim", "--format", "csv", *arguments).stdout)


def numbers(row, *names):
    return tuple(int(row[name]) for name in names)


def on_marked_lines(rows):
    """Those of the loads and stores whose misses are known."""
    return [row for row in rows if re.search(r"/\* (LOAD|STORE) \*/", text_of(row["line"]))]


def text_of(line):
    number = re.search(r"caches\.c:(\d+)$", line)
    return SOURCE[int(number[1]) - 1] if number else ""


def notices_of(result):
    return {notice["kind"]: notice["text"] for notice in result["notices"]}


@pytest.mark.parametrize("online", [False, True], ids=["recording", "online"])
def test_misses_are_the_known_ones(program, online):
    if not online:
        record(program, options=["--trace"])
    rows = rows_of("--by", "region,line", *(["--", program] if online else []))
    names = ("accesses", "l1d_misses", "l2_misses", "llc_misses", "tlb_misses", "working_set_bytes")
    found = {row["region"]: numbers(row, *names) for row in on_marked_lines(rows)}
    assert found == {
        "fits": (5 * 2048, 256, 256, 256, 4, 256 * LINE),
        "again": (2048, 0, 0, 0, 0, 256 * LINE),
        "conflict": (900, 900, 9, 9, 9, 9 * LINE),
        "outer": (6 * 2048 + 900, 256 + 900, 265, 265, 13, 265 * LINE),
        "stream": (1 << 19, 1 << 18, 1 << 18, 1 << 18, 4096, 16 * MIB),
    }
    [copy] = [row for row in rows if row["region"] == "copy" and int(row["copied_lines"])]
    assert "memcpy" in text_of(copy["line"])
    assert int(copy["copied_lines"]) == 2 * MIB // LINE
    assert int(copy["dram_read_bytes"]) == pytest.approx(2 * MIB, abs=4 * LINE)
    assert int(copy["dram_written_bytes"]) == pytest.approx(2 * MIB, abs=16 * LINE)


def test_what_is_simulated_is_what_was_counted(program):
    record(program, options=["--trace"])
    for by in ("region", "function", "line", "thread"):
        rows = rows_of("--by", by)
        assert {float(row["simulated_share"]) for row in rows if row["instructions"] != "0"} == {1}
        for name in ("instructions", "loads", "stores", *(["self_loads"] if by == "region" else [])):
            assert {row[by]: int(row[name]) for row in rows if int(row[name])} == column(name, by)


def test_options_reach_the_model(program):
    record(program, options=["--trace"])
    shapes = ["--l1d", "64K,16", "--l2", "none", "--llc", "32M,8,fifo", "--tlb", "8,8", "--l1i", "16K,2"]
    result = document("cachesim", "--by", "region,line", *shapes, "--line", "128", "--page", "2M")
    assert notices_of(result)["cache_model"] == (
        "Simulated: L1I 16 KiB 2-way, L1D 64 KiB 16-way, LLC 32 MiB 8-way fifo, "
        "TLB 8 pages of 2 MiB 8-way, 128-byte lines."
    )
    rows = {row["region"]: row for row in result["rows"] if re.search("LOAD|STORE", text_of(row["line"]))}
    assert (rows["conflict"]["l1d_misses"], rows["conflict"]["l2_misses"]) == (9, None)
    assert numbers(rows["stream"], "llc_misses", "dram_written_bytes") == (16 * MIB // 128, 0)
    assert result["recording"]["dirty_bytes"] == pytest.approx(17 * MIB, abs=1024)


def test_like_host_has_this_machines_sizes(program):
    folder = Path("/sys/devices/system/cpu/cpu0/cache")
    if not list(folder.glob("index*/ways_of_associativity")):
        pytest.skip("this machine does not describe its caches")
    record(program, options=["--trace"])
    largest = max(int(path.read_text().strip().removesuffix("K")) for path in folder.glob("index*/size"))
    assert document("cachesim", "--like-host")["recording"]["llc_bytes"] == largest * 1024


def test_misses_are_within_two_percent_of_cachegrinds(program):
    plain = build("caches.c", "-O1", "-pthread", f"-I{PROGRAMS}/../../include", compilers=CLANG, name="plain")
    geometry = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]
    run(
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=yes",
        *geometry,
        "--cachegrind-out-file=out",
        plain,
        "scatter",
    )
    events, summary = re.findall(r"^(?:events|summary): (.*)", Path("out").read_text(), re.MULTILINE)
    theirs = dict(zip(events.split(), map(int, summary.split()), strict=True))
    [ours] = rows_of("--l2", "none", "--llc", "1M,16", "--", program, "scatter")
    assert int(ours["l1d_misses"]) == pytest.approx(theirs["D1mr"] + theirs["D1mw"], rel=0.02)
    assert int(ours["llc_misses"]) == pytest.approx(theirs["DLmr"] + theirs["DLmw"], rel=0.02)


@pytest.mark.parametrize(("scenario", "llc_misses", "invalidations"), [("pair", 100, 100), ("fork", 200, 0)])
def test_threads_share_lines_and_processes_do_not(program, scenario, llc_misses, invalidations):
    [row] = on_marked_lines(rows_of("--by", "line", "--", program, scenario))
    assert numbers(row, "l1d_misses", "llc_misses", "invalidations") == (200, llc_misses, invalidations)


def test_many_short_threads_take_few_cores(program):
    result = json.loads(
        run(DBMBPF, "cachesim", "--format=json", "--cores=4", "--", program, "threads", "1000").stdout
    )
    assert 1 <= result["recording"]["cores"] <= 4
    assert result["rows"][0]["stores"] >= 100 * 1000


def test_gaps_warm_up_and_say_so(program):
    record(program, "scatter", options=["--trace", "--trace-window", "100k:400k"])
    whole = document("cachesim", "--warm-up", "0")
    warmed = document("cachesim", "--warm-up", "1k")
    left_out = warmed["recording"]["warm_up_accesses"]
    gaps = int(re.search(r"after (\d+) gaps", notices_of(warmed)["warm_up"])[1])
    assert "warm_up" not in notices_of(whole)
    assert left_out == pytest.approx(1000 * gaps, rel=0.2)
    assert warmed["rows"][0]["accesses"] == whole["rows"][0]["accesses"] - left_out
    assert whole["rows"][0]["simulated_share"] == pytest.approx(0.2, abs=0.05)
    assert "simulated" in run(DBMBPF, "cachesim").stdout.split("\n\n")[1]
    assert "shorter --warm-up" in notices_of(document("cachesim"))["warm_up"]


def test_a_command_keeps_its_streams_and_status_and_leaves_no_file(program):
    Path("temporary").mkdir()
    before = set(Path().rglob("*"))
    script = f'{program}; cat; echo "$1" >&2; exit 7'
    done = run(
        *[DBMBPF, "cachesim", "--region", "copy", "--", "sh", "-c", script, "sh", "--by"],
        input="typed\n",
        status=7,
        env=os.environ | {"TMPDIR": str(Path("temporary").resolve())},
    )
    assert done.stdout.startswith("typed\n")
    assert re.findall(r"^(copy|stream) ", done.stdout, re.MULTILINE) == ["copy"]
    assert done.stderr == "--by\n"
    assert set(Path().rglob("*")) == before
    assert "TMPDIR" in error_of(DBMBPF, "cachesim", "--", program, env=os.environ | {"TMPDIR": "nowhere"})
    assert "no-such-program" in run(DBMBPF, "cachesim", "--", "no-such-program", status=127).stderr


def test_a_signal_goes_to_the_command_and_the_rows_still_come(program):
    command = [DBMBPF, "cachesim", "--", "sh", "-c", f"{program}; echo ready; exec sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert "conflict" in process.stdout.read()
    assert process.returncode == 128 + signal.SIGTERM


def test_what_cannot_be_traced_is_said(program):
    untraceable = build("caches.c", "-O1", "-pthread", name="untraceable")
    assert "--dbmbpf=trace" in error_of(DBMBPF, "cachesim", "--", untraceable)
    both = ["--by", "process", "--", "sh", "-c", f"{untraceable}; {program}"]
    assert [row["l1d_misses"] == "" for row in rows_of(*both)] == [False, True]
    assert "--dbmbpf=trace" in run(DBMBPF, "cachesim", *both).stdout
    record(untraceable)
    assert "--trace" in error_of(DBMBPF, "cachesim")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--l1d", "33000"], "--l1d has 33000 bytes, which is no whole number of sets of 8 ways"),
        (["--l1d", "256"], "give a multiple of 512"),
        (["--tlb", "64"], "--tlb has 64 entries"),
        (["--llc", "0"], "--llc takes a size above 0"),
        (["--llc", "none"], "--llc takes a size"),
        (["--llc", ""], "--llc takes a size"),
        (["--llc", "9999999999G"], "which is the limit"),
        (["--l2", "1G"], "fewer --cores"),
        (["--l2", "1M,0"], "the number of ways in --l2"),
        (["--l2", "1M,8,64"], "lru, fifo or random, not '64'"),
        (["--policy", "best"], "--policy takes the policy"),
        (["--line", "48"], "--line takes a power of two from 16 to 4096"),
        (["--page", "32"], "--page takes a power of two from 64"),
        (["--cores", "0"], "--cores takes a whole number"),
        (["--warm-up", "-1"], "--warm-up takes a whole number"),
        (["--by", "op"], "region, thread, process, function, line, joined"),
        (["--sort", "speed", "--", "touch", "ran"], "there is no column 'speed'"),
        (["--region", "a"], "give them to dbmbpf record"),
        (["--"], "give a command after --"),
        (["a.data", "--", "true"], "not both"),
        (["./program", "input"], "put -- before it"),
    ],
    ids=str,
)
def test_bad_options_are_refused(arguments, message):
    assert message in run(DBMBPF, "cachesim", *arguments, status=2).stderr
    assert not Path("ran").exists()


def test_an_output_that_cannot_be_written_is_refused_before_the_command_runs():
    assert "cannot write to nowhere/out" in error_of(
        DBMBPF, "cachesim", "-o", "nowhere/out", "--", "touch", "ran"
    )
    assert not Path("ran").exists()
