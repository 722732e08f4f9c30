"""Simulation points of .bb files and of recordings whose phases are known."""

import gzip
import json
import random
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
    error_of,
    parse_csv,
    record,
    report,
    run,
    write,
)
from harness.live import doubling

pytestmark = pytest.mark.modules("annotated")

BBV = "--dbmbpf=bbv"
THREE = "T:1:90 :2:10 \n" * 5 + "T:3:100 \n" * 3 + "T:2:50 :4:50 \n" * 2
INDEXES = {"dbmbpf.simpoints", "dbmbpf.weights"}
MARKERS = {"dbmbpf.looppoint.json"}
# Of seasons.c:
SEASONS = ["adds", "loads", "stores"]
ROUNDS = 20_000


def simpoint(*arguments):
    return document("simpoint", *arguments)


def said(found, kind):
    return " ".join(notice["text"] for notice in found["notices"] if notice["kind"] == kind)


def written():
    return {name for name in INDEXES | MARKERS if Path(name).exists()}


def regions():
    return json.loads(Path("dbmbpf.looppoint.json").read_text())


def noisy(count):
    draw = random.Random(1)
    return "".join(
        "T" + "".join(f":{i // 50 % 4 * 10 + j}:{draw.randrange(1, 999)} " for j in range(1, 20)) + "\n"
        for i in range(count)
    )


def record_seasons(*arguments, flags=(), options=()):
    """Without BPF there are no ticks. Where those fell would decide whether indexes are said to mislead."""
    program, without_bpf = build("seasons.c", "-O2", BBV, *flags), build("without_call.c", name="without_bpf")
    run(without_bpf, DBMBPF, "record", "--interval", "10k", *options, "--", program, *arguments)


def test_indexes_and_weights_are_written_as_gem5_reads_them():
    found = simpoint(write("three.bb", THREE))
    assert Path("three.simpoints").read_text() == "1 0\n5 1\n8 2\n"
    assert Path("three.weights").read_text() == "0.500000000000 0\n0.300000000000 1\n0.200000000000 2\n"
    assert [row["phase"] for row in found["intervals"]] == [0] * 5 + [1] * 3 + [2] * 2
    assert found["summary"]["profile_error"] == 0
    assert not said(found, "indexes_mislead")


def test_weights_follow_instructions_and_a_short_interval_is_no_point():
    found = simpoint(write("run.bb", "T:1:10\nT:1:10\nT:1:280\nT:2:100\n"))
    assert [(row["point"], row["weight"], row["intervals"]) for row in found["phases"]] == [
        (2, 0.75, 3),
        (3, 0.25, 1),
    ]
    assert "differ in length" in said(found, "indexes_mislead")


def test_the_error_of_too_few_points_is_told():
    found = simpoint(write("run.bb", "T:1:100\n" * 7 + "T:2:100\n" * 3), "--max-k", 1)
    assert found["summary"]["profile_error"] == 0.3
    assert "30.00%" in said(found, "prediction")


@pytest.mark.parametrize(
    "text",
    [
        THREE.replace("\n", "\r\n"),
        THREE.replace("\n", "\r"),
        THREE.rstrip(),
        "\ufeff" + THREE,
        "# Thread 1\n\n" + THREE.replace(" ", "   ") + "\n\n#   Total intervals: 10\n",
        "I: 0\nP: 12\n" + THREE + "Dynamic instruction count 1000\nEnd of bb\nBlock id: 1\n",
        "G: solver LowAddress: 0x400000 LoadOffset: 0\nC: sum:dummy Command:./solver T:1:2\n"
        + THREE.replace("\n", "\nGS: 0x4010 7 solver 0x4000 + 0x10 # s.c:3\nGM: 0x4010 7 no_image 0\n")
        + "Dynamic unfiltered instruction count 1100\n# Filter knobs: \nSliceSize: 100\n",
        THREE + "F:1:401000:main\n",
        THREE.replace(":1:", ":0:").replace(":3:", f":{2**64 - 1}:").replace(":4:", f":{2**32}:"),
        THREE.replace(":1:90 :2:10", ":2:10\t:1:45 :9:0 :1:45"),
    ],
    ids=["crlf", "cr", "unended", "bom", "valgrind", "pin", "looppoint", "block-map", "sparse", "unordered"],
)
def test_other_spellings_give_the_same_points(text):
    Path("other.bb").write_bytes(text.encode())
    assert simpoint("other.bb")["phases"] == simpoint(write("three.bb", THREE))["phases"]


def test_an_empty_interval_keeps_its_index():
    found = simpoint(write("run.bb", "T:1:5\nT\nT:2:5\n"))
    assert [row["point"] for row in found["phases"]] == [0, 2]
    assert "instructions: 1." in said(found, "empty_intervals")


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_gzip_and_pipes_give_the_same_output(pack, piped):
    text, options = noisy(2000).replace("\n", "\r\n").encode(), ["--write", "none", "--format", "json"]
    Path("plain.bb").write_bytes(text)
    Path("other").write_bytes(pack(text))
    command = [DBMBPF, "simpoint", "-" if piped else "other", *options]
    done = subprocess.run(command, input=pack(text) if piped else b"", capture_output=True, check=True)
    assert done.stdout.decode() == run(DBMBPF, "simpoint", "plain.bb", *options).stdout


def test_the_seed_alone_decides():
    path = write("run.bb", noisy(400))
    first, again, other = (simpoint(path, "--seed", seed)["phases"] for seed in (5, 5, 6))
    assert first == again != other


@pytest.mark.parametrize(
    "line",
    ["T:1", "T:1:", "T:1:2:3:4", "T:1:-2", "T:1:2.5", "T:x:2", f"T:1:{2**64}", "1:2", "Total", "T:1:2\0"],
)
def test_a_malformed_line_gets_its_number(line):
    path = write("bad.bb", f"# remark\r\n\nT:1:2\n{line}\nT:1:2\n")
    assert "bad.bb: line 4" in error_of(DBMBPF, "simpoint", path)
    assert not Path("bad.simpoints").exists()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (gzip.compress(THREE.encode())[:-4], "gzip data is truncated"),
        (gzip.compress(THREE.encode())[:-8] + b"12345678", "gzip data is damaged"),
        (b"# nothing\nT\n", "no vectors"),
        (THREE.encode("utf-16"), "line 1 is not ASCII"),
        (b"T:1:%d\n" % 2**63 * 2, "line 2: the counts add up"),
        (gzip.compress(b" " * 2**20) * 65, "line 1 is longer than the limit"),
    ],
    ids=["truncated", "damaged", "nothing", "utf-16", "overflow", "long"],
)
def test_bad_files_are_refused(contents, cause):
    Path("bad.bb").write_bytes(contents)
    assert cause in error_of(DBMBPF, "simpoint", "bad.bb")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--max-k", "0"], "--max-k takes"),
        (["--warmup", "soon"], "--warmup takes"),
        (["--write", "markers"], "no addresses"),
        (["--region", "r"], "no regions"),
        (["-o", "out/"], "-o takes"),
        (["-o", "x", "--write", "none"], "leave one out"),
        (["-o", "missing/x"], "cannot write to missing/x.simpoints"),
        (["-o", "input"], "would destroy"),
    ],
)
def test_bad_options_are_refused(options, cause):
    path = write("input.weights", THREE)
    assert cause in error_of(DBMBPF, "simpoint", path, *options)
    assert path.read_text() == THREE


def test_a_point_leaves_room_for_its_warmup():
    found = simpoint(write("three.bb", THREE), "--warmup", "0.25k")
    assert [(row["point"], row["warmup"]) for row in found["phases"]] == [(3, 300), (5, 300), (8, 300)]
    assert "250" in said(found, "warmup")


def test_a_recording_has_its_phases_and_predicts_its_report():
    record_seasons()
    found = simpoint()
    for season in SEASONS:
        weight = sum(row["weight"] for row in found["phases"] if row["function"] == season)
        assert weight == pytest.approx(1 / 3, abs=0.02)
    for row in found["prediction"]:
        assert row["actual"] == sum(column(row["metric"], "process").values())
    assert max(found["summary"]["traffic_error"], found["summary"]["mix_error"]) < 0.01
    assert written() == INDEXES | MARKERS
    assert "unknown, for lack of ticks" in said(found, "uncounted_time")
    ends = [row["end_ns"] for row in found["intervals"]]
    assert ends == sorted(ends)

    exported = write("run.bb", run(DBMBPF, "bbv").stdout)
    run(DBMBPF, "simpoint", exported)
    assert Path("run.simpoints").read_text() == Path("dbmbpf.simpoints").read_text()
    assert len(parse_csv(run(DBMBPF, "simpoint", "--format", "csv").stdout)) == len(found["phases"])


def test_one_point_cannot_predict_three_phases():
    record_seasons()
    found = simpoint("--max-k", 1)
    errors = {row["metric"]: row["error"] for row in found["prediction"]}
    assert found["summary"]["traffic_error"] == max(
        errors[name] for name in ("loads", "stores", "read_bytes", "written_bytes", "bytes")
    )
    assert found["summary"]["traffic_error"] > 0.5


@pytest.mark.parametrize("in_library", [False, True], ids=["executable", "library"])
def test_markers_are_where_the_points_are(in_library):
    if in_library:
        library = compile_to(
            "seasons.so",
            DRIVERS[".c"],
            PROGRAMS / "seasons.c",
            "-O2",
            BBV,
            "-fPIC",
            "-shared",
            "-Wl,-soname,seasons.so",
        )
        record(build("host.c", BBV, library, "-Wl,-rpath,$ORIGIN"), options=["--interval", "10k"])
    else:
        record_seasons(flags=["-no-pie"])
    loops = {int(row["address"], 16): row for row in report("block") if int(row["executions"]) > ROUNDS}
    sizes = {name: count // (2 * ROUNDS) for name, count in column("instructions", "function").items()}
    sizes = {name: sizes[name] for name in SEASONS}

    def position(marker, count):
        """The instructions in the three loops before it."""
        if marker["pc"] not in loops:
            assert (marker[count], marker["exact"]) == (1, False)
            return 0
        season = loops[marker["pc"]]["function"]
        years, rounds = divmod(marker[count] - 1, ROUNDS)
        earlier = years * sum(sizes.values()) + sum(sizes[name] for name in SEASONS[: SEASONS.index(season)])
        assert marker["module"] == loops[marker["pc"]]["module"]
        assert marker["exact"]
        return pytest.approx(earlier * ROUNDS + rounds * sizes[season], abs=150)

    found = simpoint("--warmup", "15k")
    assert list(regions()) == [str(row["phase"]) for row in found["phases"]]
    for row, region in zip(found["phases"], regions().values(), strict=True):
        assert row["start"] == position(region["simulation"]["start"], "global")
        assert row["start"] + row["instructions"] == position(region["simulation"]["end"], "global")
        assert row["start"] - row["warmup"] == position(region["warmup"]["start"], "count")
        assert row["start"] == position(region["warmup"]["end"], "count")
        assert row["warmup"] >= 15_000
        total = found["summary"]["instructions"]
        assert region["multiplier"] * row["instructions"] / total == pytest.approx(row["weight"], abs=1e-6)


def test_a_run_of_one_interval_starts_at_main():
    record(build("seasons.c", "-O2", BBV))
    found = simpoint()
    start, end = regions()["0"]["simulation"].values()
    main = next(row for row in report("block", "--sort", "address") if row["function"] == "main")
    assert (start["pc"], start["global"], end["global"]) == (int(main["address"], 16), 1, 2 * ROUNDS)
    assert said(found, "one_interval")
    assert "2 of 2" in said(found, "marker_places")


@pytest.mark.parametrize(
    ("extra", "reason"),
    [("thread", "2 threads"), ("fork", "2 processes"), ("copy", "not counted"), ("call", "not counted")],
)
def test_markers_are_the_default_when_indexes_mislead(extra, reason):
    record_seasons(extra)
    assert reason in said(simpoint(), "indexes_mislead")
    assert written() == MARKERS
    forced = simpoint("--write", "indexes")
    assert reason in said(forced, "indexes_mislead")
    assert "dbmbpf.looppoint.json" in said(forced, "stale")
    assert written() == INDEXES | MARKERS


def test_a_default_build_gets_markers_and_advice():
    record(build("seasons.c"))
    found = simpoint()
    assert BBV in said(found, "indexes_mislead")
    assert BBV in said(found, "one_interval")
    assert written() == MARKERS


def test_a_region_has_its_own_phases():
    record_seasons(flags=["-DMARKED"], options=["--all-code"])
    found = simpoint("--region", "memory")
    assert found["summary"]["instructions"] == column("instructions", "region")["memory"]
    assert {row["function"] for row in found["phases"]} == {"loads", "stores"}
    assert "outside regions" in said(found, "indexes_mislead")
    assert "also ran outside the region" in said(found, "marker_counts")
    assert "no region 'other'" in error_of(DBMBPF, "simpoint", "--region", "other")


def test_markers_of_an_attach_count_from_it(recorded):
    with recorded(build("puppet.c", "-O2", BBV), "--all-code", "--interval", "10k") as puppet:
        puppet.ask("work", 100_000)
    found = simpoint()
    assert ("attached to" in said(found, "indexes_mislead")) == recorded.attaches
    assert ("from the attach" in said(found, "marker_counts")) == recorded.attaches


@pytest.mark.privileged
def test_intervals_that_ticks_cut_get_approximate_markers():
    for times in doubling(1000):
        record(build("seasons.c"), "repeat", times, options=["--interval", "10k"])
        found = simpoint()
        if len(found["intervals"]) > 2:
            break
    assert "ticks cut" in said(found, "indexes_mislead")
    assert written() == MARKERS
    executions = {int(row["address"], 16): int(row["executions"]) for row in report("block")}
    for region in regions().values():
        for marker in region["simulation"].values():
            assert 1 <= marker["global"] <= executions[marker["pc"]]
            assert not marker["exact"]


@pytest.mark.privileged
def test_ticks_show_time_in_uncounted_code():
    for times in doubling(200):
        record(build("seasons.c", "-O2", BBV), "scramble", times, options=["--interval", "10k"])
        if column("ticks", "function").get("memfrob", 0) >= 5:
            break
    assert "of the time in user mode" in said(simpoint(), "indexes_mislead")
