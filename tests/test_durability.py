"""A recording opens, and holds all but the last moments, whatever ended it. It is its owner's alone."""

import itertools
import json
import re
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.commands import DBMBPF, build, document, run, spent
from harness.live import Collector, Puppet, wait_until
from harness.machine import in_own_mounts
from harness.recordings import query
from harness.scenes import notices, puppet_with, report_so_far, spent_in_spend


def await_commit_of(expected, collector):
    def spent_so_far():
        rows = report_so_far("--by", "region,function")["rows"]
        return {row["region"]: row["indirect_call"] for row in rows if row["function"] == "spend"}

    wait_until(lambda: spent_so_far() == expected, collector)


@pytest.fixture(params=["launch", pytest.param("attach", marks=pytest.mark.privileged)])
def start(request, processes):
    """Gives a puppet and its collector's process, for a test that ends them in its own way."""

    def start_both(program, *options, wrapper=(), **popen_options):
        if request.param == "launch":
            puppet = Puppet(processes, program, [*wrapper, DBMBPF, "record", *options, "--"], **popen_options)
            return puppet, puppet.process
        puppet = Puppet(processes, program)
        return puppet, Collector(processes, puppet.pid, *options, wrapper=wrapper, **popen_options).process

    return start_both


def test_commits_come_within_two_seconds_of_each_other(start):
    """A busy machine may delay any commit, so this waits for one that was not delayed."""
    puppet, collector = start(build("puppet.c"))
    puppet.ask("work", 1)
    await_commit_of({"work": 10}, collector)
    times = set()

    def has_come_in_time():
        times.update(query("SELECT duration_ns FROM info")[0])
        return any(later - earlier <= 2e9 for earlier, later in itertools.pairwise(sorted(times)))

    wait_until(has_come_in_time, collector)


def test_killed_collector_loses_nothing_that_it_had_committed(start):
    puppet, collector = start(puppet_with("names.c"))
    puppet.ask("work", 1)
    puppet.ask("work-in-child", 20)
    puppet.ask("enter-named", "still open")
    puppet.ask("spend", 7)
    await_commit_of({"work": 210, "still open": 7}, collector)
    collector.kill()
    collector.wait()
    assert spent_in_spend() == {"work": 210, "still open": 7}
    assert notices("unfinished")
    assert not document("report")["recording"]["counted_exactly"]


@pytest.mark.parametrize("delay", [0, 0.01, 0.1, 1])
def test_recording_opens_however_soon_the_collector_is_killed(start, delay):
    puppet, collector = start(puppet_with("names.c"))
    puppet.ask("many", 2000)
    if collector is puppet.process:  # only an attach has said that it is ready
        wait_until(Path("dbmbpf.data").exists, collector)
    time.sleep(delay)
    collector.kill()
    collector.wait()
    assert all(units <= 10 for units in spent().values())  # a commit may have come in mid-execution
    assert notices("unfinished")


def test_file_is_a_recording_from_the_moment_that_it_has_its_name(processes):
    program = build("puppet.c")
    for attempt in range(5):
        path = Path(f"{attempt}.data")
        collector = processes.start(DBMBPF, "record", "-o", path, "--", program, stdin=subprocess.PIPE)
        collector.stdin.write("work 1\n")
        collector.stdin.flush()
        while not path.exists():
            assert collector.poll() is None
        collector.kill()
        collector.wait()
        assert not document("report", path)["recording"]["finished"]


@pytest.mark.privileged
def test_full_disk_keeps_what_was_committed_and_spares_the_process(processes, start):
    program = puppet_with("names.c")
    Path("disk").mkdir()
    script = "mount -t tmpfs -o size=2m none disk; echo mounted; exec cat"
    holder = processes.start(*in_own_mounts(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert holder.stdout.readline() == "mounted\n"
    disk = Path(f"/proc/{holder.pid}/cwd/disk")
    inside = ["nsenter", "--target", holder.pid, "--mount", "--wd"]
    puppet, collector = start(program, "-o", "disk/dbmbpf.data", wrapper=inside, stderr=subprocess.PIPE)
    puppet.ask("work", 2)
    report = [*inside, DBMBPF, "report", "disk/dbmbpf.data", "--format", "json"]
    wait_until(lambda: re.search(r'"indirect_call": *20\b', run(*report, status=None).stdout), collector)
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(4 << 20))
    puppet.ask("many", 4000)
    wait_until(lambda: not puppet.is_counting(), puppet.process)
    puppet.ask("work", 300)
    puppet.process.stdin.close()

    assert re.search("space|full", collector.stderr.read())
    assert collector.wait() == 1
    assert puppet.process is collector or puppet.process.wait() == 0
    on_full_disk = run(*report).stdout
    assert {row["region"]: row["indirect_call"] for row in json.loads(on_full_disk)["rows"]}["work"] == 20
    assert '"unfinished"' in on_full_disk


@pytest.mark.parametrize("umask", [0, 0o022])
def test_recording_is_private_from_start_to_end(start, umask):
    def modes():
        return {
            stat.S_IMODE(path.stat().st_mode) for path in Path().glob("dbmbpf.data*") if path.suffix != ".old"
        }

    Path("dbmbpf.data").touch()
    Path("dbmbpf.data").chmod(0o666)
    puppet, collector = start(build("puppet.c"), umask=umask)
    puppet.ask("work", 1)
    wait_until(lambda: Path("dbmbpf.data.old").exists() and Path("dbmbpf.data").exists(), collector)
    assert modes() == {0o600}
    puppet.finish()
    assert collector.wait() == 0
    assert modes() == {0o600}
