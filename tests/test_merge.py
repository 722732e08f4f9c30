"""`merge`: every view of the result is the sum of its inputs' views, and no input counts twice."""

import random
import resource
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness.commands import DBMBPF, build, column, document, error_of, record, report, run, spent
from harness.recordings import alter, query

pytestmark = pytest.mark.modules("annotated")

FIGURES = ("instructions", "bytes", "stores", "indirect_call", "self_bytes", "entries", "calls", "executions")


def make(name, work="a 2 100", *options, flags=("-O2", "-g"), change=""):
    """A recording from the host of the same name."""
    record(build("changing.c", *flags), *work.split(), options=("-o", name, *options))
    alter(name, f"UPDATE info SET host = '{name}'; {change}")
    return name


def merge(*arguments, **options):
    return run(DBMBPF, "merge", *arguments, **options).stderr


def figures(by, *paths):
    sums = Counter()
    for path in paths:
        for row in report(by, path):
            key = tuple(row[name] for name in by.split(","))
            sums.update({(key, name): int(row.get(name) or 0) for name in FIGURES})
    return +sums


def notices(*arguments):
    return {notice["kind"]: notice["text"] for notice in document("report", *arguments)["notices"]}


@pytest.mark.parametrize("seed", range(3))
def test_reports_add_up_however_inputs_are_grouped_and_repeated(seed):
    draw = random.Random(seed)
    inputs = []
    for i in range(5):
        work = " ".join(f"{draw.choice('abcd')} {draw.randrange(9)} {draw.randrange(999)}" for _ in range(3))
        flags = draw.choice([("-O2", "-g"), ("-O0",), ("-O2", "-g", "-shared", "-fPIC")])
        rate = f"UPDATE info SET tsc_hz = {draw.randrange(10**9, 4 * 10**9)}"
        inputs.append(make(f"host{i}", work, *draw.choice([(), ("--all-code",)]), flags=flags, change=rate))
    record(build("regions.c", "-O2", "-g"), "nesting", options=("-o", "nested"))
    inputs.append("nested")
    files = list(inputs)
    for i in range(3):
        merge("-o", f"part{i}", *draw.choices(files, k=4))
        files.append(f"part{i}")
    draw.shuffle(files)
    merge(*files[::-1])
    merge("-o", "other", *files)
    for by in ("region", "host,region", "function", "process,thread", "block", "line", "op"):
        assert figures(by, "dbmbpf.data") == figures(by, "other") == figures(by, *inputs)
    builds = {row for path in inputs for row in query("SELECT build_id FROM modules", path)}
    assert query("SELECT count(*) FROM contents", "other") == [(len(builds),)]
    assert document("report")["recording"]["counted_exactly"]


def test_estimates_add_up():
    make("x", "a 3000 10", "--every", "10")
    make("y", "a 50 1000", "--every", "10")
    merge("x", "y")
    assert spent("host") == {"x": 30_000, "y": 50_000}


def test_repeated_pids_keep_their_hosts():
    merge(*(make(name, change="UPDATE processes SET pid = 7; UPDATE threads SET tid = 7") for name in "xy"))
    for by in ("process", "thread"):
        assert sorted((row["host"], row[by]) for row in report(by)) == [("x", "7"), ("y", "7")]
    assert query("SELECT host FROM by_region_thread ORDER BY host") == [("x",), ("y",)]
    run(DBMBPF, "report", "--format", "perfetto", "-o", "trace")
    assert b"program (7 on y)" in Path("trace").read_bytes()
    assert "2 recordings from 2 hosts" in " ".join(run(DBMBPF, "report").stdout.split())


def test_times_survive_different_clock_rates():
    make("x", "a 99 1000")
    make("y", "b 99 1000", change="UPDATE info SET tsc_hz = tsc_hz / 3")
    merge("x", "y")
    for name, within in [("time_ns", 1e-4), ("p50_ns", 0.033)]:
        apart = column(name, "region", "x") | column(name, "region", "y")
        assert column(name, "region") == pytest.approx(apart, rel=within)


def test_ticks_and_events_are_brought_to_one_rate():
    def with_ticks(name, rate, period, more=""):
        places = ", ".join(f"(1, 2, {e}, 3, 0, 0, 'lib', 'f{i}', {i}, 1)" for i in range(40) for e in (0, 1))
        change = f"UPDATE info SET tick_hz = {rate}; DELETE FROM ticks; INSERT INTO ticks VALUES {places};"
        return make(name, change=f"{change} INSERT INTO events VALUES (1, 'faults', {period}, 0){more}")

    said = merge(with_ticks("x", 100, 10), with_ticks("y", 400, 5, ", (2, 'misses', 9, 0)"))
    assert "the event misses is left out" in said
    assert column("ticks", "host") == {"x": 40, "y": 10}
    assert column("event_faults", "host") == {"x": 400, "y": 200}
    assert notices()["thinned_ticks"].endswith(": y.")


def test_vectors_phases_and_targets_carry_over():
    flags = ("-O2", "--dbmbpf=bbv")
    make("x", "a 20 5000", "--interval", "20k", "--cti", flags=flags)
    make("y", "b 3 9 a 30 7000", "--interval", "20k", "--cti", flags=flags)
    merge("x", "y")
    run(DBMBPF, "bbv", "-o", "vectors")

    def lengths(text):
        return [sum(int(pair.split(":")[2]) for pair in line[1:].split()) for line in text.splitlines()]

    merged = [lengths(path.read_text()) for path in sorted(Path("vectors").glob("*.bb"))]
    assert merged == [lengths(run(DBMBPF, "bbv", path).stdout) for path in "xy"]
    assert len(merged[0]) > 10
    together = lengths(run(DBMBPF, "bbv", "--global").stdout)
    assert together[:10] == merged[0][:10], "x ended before y began"
    assert sum(together) == sum(map(sum, merged))
    run(DBMBPF, "simpoint", "--write", "none")
    assert query("SELECT sum(count) FROM transfers") == [
        (sum(query("SELECT sum(count) FROM transfers", path)[0][0] for path in "xy"),)
    ]
    assert "unit_of_work" in run(DBMBPF, "cti", "--by", "site").stdout
    run(DBMBPF, "diff", "dbmbpf.data", "x", "--fail-above", "bytes=0%")
    assert "--cti" in merge("x", make("z", flags=flags))
    assert query("SELECT count(*) FROM transfers") == [(0,)]


def test_losses_and_unfinished_inputs_carry_over():
    loss = "INSERT INTO losses VALUES (0, 'missed', '', 2, 0)"
    merge("-o", "xy", make("x", change=loss), make("y", change=loss))
    merge("xy", "x", make("z", change="UPDATE info SET finished = 0"))
    said = notices()
    assert "on x and 1 more" in said["loss"]
    assert said["loss"].endswith(": 4.")
    assert said["unfinished_sources"].endswith(": z.")
    assert {"unfinished", "not_exact"} <= set(said)


def test_the_later_copy_of_a_recording_is_taken():
    shutil.copy(make("x"), "early")
    alter("early", "UPDATE info SET finished = 0; DELETE FROM counters")
    assert "counts once" in merge("early", "x", "early")
    assert spent() == {"a": 200}
    assert "counted_exactly" in notices()


@pytest.mark.parametrize("lack", ["DELETE FROM contents", "UPDATE contents SET lines = x''"])
def test_a_module_comes_from_the_input_that_has_most_of_it(lack):
    merge(make("x", change=lack), make("y"))
    assert figures("line", "dbmbpf.data") == figures("line", "y", "y")


def test_the_output_may_be_an_input():
    merge("-o", "all", make("x"), make("y"))
    before = Path("all").read_bytes()
    merge("-o", "all", "all", "x", "y", make("z"))
    assert spent("host", "all") == {"x": 200, "y": 200, "z": 200}
    assert Path("all.old").read_bytes() == before
    assert Path("all").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("UPDATE info SET mode = 1, every = 9", "y was recorded with --every 9, but x with --mode exact"),
        ("UPDATE info SET region_filter = 'a'", "y was recorded with --mode exact --region a, but"),
        ("PRAGMA application_id = 1", "y: it is not a dbmbpf recording"),
        ("DELETE FROM threads", "y: the recording is truncated or damaged"),
        ("UPDATE counters SET slots = x'ffff7f01'", "y: the recording is truncated or damaged"),
        ("INSERT INTO ticks VALUES (1, 0, 0, 0, 1, 99999, '', '', 0, 1)", "y: the recording is truncated"),
    ],
)
def test_a_bad_input_is_named_and_nothing_changes(change, reason):
    make("x")
    make("y", change=change)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert reason in error_of(DBMBPF, "merge", "-o", "x", "x", "y")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_leaves_nothing():
    make("x")
    before = set(Path().iterdir())
    limit = (140 << 10, 140 << 10)
    alter("x", "INSERT INTO names VALUES (5, hex(zeroblob(200000)))")
    message = error_of(
        DBMBPF, "merge", "x", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "cannot write" in message
    assert set(Path().iterdir()) == before


def test_many_inputs_need_few_descriptors():
    make("x")
    for i in range(100):
        alter(shutil.copy("x", f"rank{i}"), f"PRAGMA synchronous = OFF; UPDATE info SET identity = '{i}'")
    merge(*Path().glob("rank*"), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)))
    assert spent() == {"a": 100 * 200}
