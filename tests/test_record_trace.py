"""`record --trace`: what reaches the recording, and what the report says when something is lost."""

from pathlib import Path
from select import select

import pytest

from harness import machine
from harness.commands import (
    CLANG,
    DBMBPF,
    build,
    column,
    document,
    error_of,
    launcher,
    record,
    run,
    spent,
    write,
)
from harness.live import Collector, Puppet, doubling, stopped, wait_until
from harness.recordings import query
from harness.scenes import INCLUDE, notices, object_of, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

TRACING = "--dbmbpf=trace"
RING_CHUNKS = 32
MANY_RINGS = 3_000_000  # of spend(), which takes 9 bytes or more a unit

WALKER = """
#include <stdio.h>
static volatile char cells[1 << 20];
int main(void)
{
    unsigned long state = 1;
    for (long i = 0; i < 20000000; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        cells[state >> 44]++;
    }
    return puts("done") < 0;
}
"""


@pytest.fixture
def program():
    return puppet_with("loader.c", TRACING)


def chunks_by_thread():
    joined = "trace_frames JOIN trace_streams s ON s.id = stream JOIN threads t ON t.id = thread"
    return dict(query(f"SELECT tid, sum(chunks) FROM {joined} GROUP BY tid"))


def sleeps_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("voluntary_ctxt_switches:")[1].split()[0])


def trace_spending(program, units, *options):
    """Returns how many chunks that took."""
    record(program, options=["--trace", "--all-code", *options], input=f"spend {units}\n")
    assert spent("function")["spend"] == units
    return sum(chunks_by_thread().values())


@pytest.mark.kernel
def test_each_thread_and_child_has_a_trace(recorded, program):
    with recorded(program, "--trace") as puppet:
        puppet.ask("start-helper")
        threads = [
            puppet.ask(f"work{where}", 3) for where in ("", "-in-helper", "-in-new-thread", "-in-child")
        ]
    assert chunks_by_thread() == dict.fromkeys(threads, 1)
    assert query("SELECT id FROM sets ORDER BY 1") == query("SELECT set_id FROM trace_sets ORDER BY 1")
    assert query("SELECT count(DISTINCT process), count(DISTINCT bias) FROM trace_loads") == [(2, 1)]
    assert spent() == {"work": 120}
    assert notices("loss") == ""


def spend_past_a_stopped_collector(processes, program):
    """The collector goes on once the puppet is seen to wait for room in its ring, or has answered."""
    puppet = Puppet(processes, program, launcher("--trace", "--all-code"))

    def has_answered():
        return select([puppet.process.stdout], [], [], 0)[0]

    with stopped(puppet.process):
        sleeps = sleeps_of(puppet.pid)
        print("spend", MANY_RINGS, file=puppet.process.stdin, flush=True)
        wait_until(lambda: sleeps_of(puppet.pid) > sleeps + 50 or has_answered(), puppet.process)
    puppet.finish()
    assert spent("function")["spend"] == MANY_RINGS
    return chunks_by_thread()[puppet.pid]


def test_launched_command_waits_for_a_stopped_collector(processes, program):
    """It waits only until the heartbeat lapses. If the test took longer than that, it tries again."""
    whole = trace_spending(program, MANY_RINGS)
    assert whole > 4 * RING_CHUNKS
    while (chunks := spend_past_a_stopped_collector(processes, program)) < whole:
        assert "gaps in traces" in notices("loss")
    assert chunks in (whole, whole + 1)
    assert notices("loss") == ""


@pytest.mark.privileged
def test_attached_process_leaves_a_gap_instead(processes, program):
    puppet = Puppet(processes, program)
    options = ["--trace", "--all-code"]
    with (
        Path("messages").open("w") as log,
        Collector(processes, puppet.pid, *options, stderr=log) as collector,
    ):
        puppet.ask("work", 1)
        with stopped(collector.process):
            puppet.ask("spend", MANY_RINGS)
    assert spent("function")["spend"] == MANY_RINGS + 10
    assert query("SELECT gaps > 0 FROM trace_streams") == [(1,)]
    assert "gaps in traces" in notices("loss")
    assert "the trace has gaps" in Path("messages").read_text()

    with Collector(processes, puppet.pid, "--trace"):
        puppet.ask("work", 1)
    assert chunks_by_thread() == {puppet.pid: 1}
    assert notices("loss") == ""


def test_needs_no_privileges(public_dbmbpf):
    program = puppet_with("loader.c", TRACING)
    done = run(
        *machine.as_ordinary_user(), public_dbmbpf, "record", "--trace", "--", program, input="work 2\n"
    )
    assert chunks_by_thread() == {int(done.stdout): 1}


def test_every_place_of_a_library_is_kept(recorded, program):
    first, second = plugin("first", TRACING), plugin("second", TRACING)
    with recorded(program, "--trace") as puppet:
        places = [puppet.ask("load", first)]
        puppet.ask("unload")
        puppet.ask("load", second)
        places.append(puppet.ask("load", first))
    loads = query(
        "SELECT bias, time > 0 FROM trace_loads JOIN modules ON id = module "
        "WHERE path LIKE '%first.so' ORDER BY time"
    )
    assert loads == [(places[0], 0), (places[1], 1)]


def test_windows_and_points_trace_their_share(program):
    whole = trace_spending(program, MANY_RINGS)
    assert trace_spending(program, MANY_RINGS, "--trace-window", "100k:900k") == pytest.approx(
        whole / 10, rel=0.15
    )
    assert query("SELECT trace_filter FROM info") == [("--trace-window 100k:900k",)]

    points = write("run.simpoints", "\ufeff7\t1\r\n\r\n2 0 # first\r\n7 2\r\n")
    interval = sum(column("instructions", "function").values()) // 10
    chosen = trace_spending(program, MANY_RINGS, "--simpoints", points, "--interval", interval)
    assert chosen == pytest.approx(whole / 5, rel=0.1)


def test_points_past_the_end_are_explained(program):
    options = ["--trace", "--simpoints", write("run.simpoints", "900 0\n"), "--interval", "1M"]
    assert "nothing was traced" in record(program, options=options, input="work 2\n").stderr


def test_size_cap_ends_the_recording_but_not_the_command():
    done = record(build(write("walker.c", WALKER), "-O2", TRACING), options=["--trace", "--max-size", "6M"])
    assert done.stdout == "done\n"
    assert "at its size cap of 6.0" in done.stderr
    assert 2_000_000 < sum(path.stat().st_size for path in Path().glob("dbmbpf.data*")) <= 6_000_000
    assert query("SELECT finished, ending FROM info") == [(1, "the size cap was reached")]
    assert "gaps" not in done.stderr + notices()
    assert "the size cap was reached" in " ".join(run(DBMBPF, "report").stdout.split())


def test_code_of_other_builds_is_said_to_be_untraced(recorded, program):
    other = plugin("other")
    with recorded(program, "--trace") as puppet:
        puppet.ask("load", other)
        puppet.ask("call", 5)
    assert spent()["other"] == 5
    assert "counted, but not traced" in recorded.messages
    assert "other.so" in notices("loss")


def test_overwritten_ring_is_said():
    damage = object_of("parts/damage.c", compilers=CLANG)
    record(
        build("puppet.c", damage, "-O2", INCLUDE, TRACING),
        options=["--trace"],
        input="work 1\ndamage trace\n",
    )
    assert "buffers were overwritten" in notices("loss")
    assert spent() == {"work": 10}


def test_other_build_is_refused_before_it_runs():
    done = record(puppet_with("loader.c"), options=["--trace"], input="pid 0\n", status=1)
    assert "rebuild it with --dbmbpf=trace" in done.stderr
    assert (done.stdout, list(Path().glob("dbmbpf.data*"))) == ("", [])


@pytest.mark.privileged
def test_other_build_is_not_attached(processes):
    puppet = Puppet(processes, puppet_with("loader.c"))
    assert "rebuild it with --dbmbpf=trace" in error_of(DBMBPF, "record", "--trace", "-p", puppet.pid)


def test_traces_are_not_merged(program):
    record(program, options=["--trace"], input="work 1\n")
    assert "holds traces" in error_of(DBMBPF, "merge", "-o", "all.data", "dbmbpf.data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--trace --cti", "cannot be used together"),
        ("--trace --every 4", "leave out --every"),
        ("--trace --mode sampled", "give --mode exact"),
        ("--trace --rotate 5", "leave out --rotate"),
        ("--trace --max-size 1M", "at least 4M"),
        ("--trace-window 1M:9M", "needs --trace"),
        ("--simpoints points", "needs --trace"),
        ("--trace --trace-window 1M", "two numbers"),
        ("--trace --trace-window 1M:0", "OFF of --trace-window"),
        ("--trace --simpoints points", "needs the --interval"),
        ("--trace --simpoints points --trace-window 1M:1M", "give one of them"),
        ("--trace --simpoints missing --interval 1M", "missing: cannot read it"),
    ],
)
def test_options_that_make_no_sense(options, message):
    assert message in error_of(DBMBPF, "record", *options.split(), "--", "true")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "names no interval"),
        ("3 0\n0.25 1\n", "line 2: expected"),
        ("3 0\n\n4\n", "line 3: expected"),
        ("-3 0\n", "line 1: expected"),
        ("4294967296 0\n", "line 1: expected"),
        ("3 0\n\0", "not plain text"),
        pytest.param("".join(f"{i} {i}\n" for i in range(257)), "line 257: more than 256", id="many"),
    ],
)
def test_bad_simpoints_file(text, message):
    options = ["--trace", "--interval", "1M", "--simpoints", write("run.simpoints", text)]
    assert message in error_of(DBMBPF, "record", *options, "--", "true")


@pytest.mark.privileged
def test_time_in_traced_code_is_not_put_down_to_the_runtime(program):
    traced_code = "(traced code and dbmbpf's runtime)"
    for units in doubling(MANY_RINGS):
        trace_spending(program, units)
        if traced_code in column("ticks", "function"):
            break
    assert document("report")["recording"]["uncounted_share"] is None
    assert "record without --trace" in notices("uncounted_time")
    points = run(DBMBPF, "simpoint", "--write", "indexes").stdout
    assert "those of a traced run mislead" in " ".join(points.split())


SHORT_THREADS = """
#include <pthread.h>
#include <stdio.h>
static void *nothing(void *argument) { return argument; }
int main(void)
{
    char line[200];
    for (int i = 0; i < 500; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, nothing, NULL);
        pthread_join(thread, NULL);
    }
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        fputs(line, stdout);
}
"""


def test_a_short_thread_does_not_take_a_whole_chunk():
    done = record(build(write("short.c", SHORT_THREADS), TRACING), options=["--trace"])
    assert len(chunks_by_thread()) == 501
    assert int(done.stdout.split("RssShmem:")[1].split()[0]) < 500 * 64
