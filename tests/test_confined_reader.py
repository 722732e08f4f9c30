"""`top`, `--listen` and `views` decode a recording in a process that has no privileges and may be lost."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import machine
from harness.commands import BIN, DBMBPF, build, error_of, launcher, run, spent, write
from harness.live import Puppet, wait_until
from harness.metrics import Listener
from harness.scenes import assert_whole, column_so_far, puppet_with

WORKER_ID = 65533


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def find_reader(process):
    """Of the workers in its process group, only the reader has no real limit of processor time."""
    for pid in (path.name for path in Path("/proc").glob("[0-9]*")):
        with contextlib.suppress(OSError):
            if (
                os.getpgid(int(pid)) == process.pid
                and re.search(r"cpu time +2147483647", Path(f"/proc/{pid}/limits").read_text())
                and status_of(pid)["Seccomp"] == "2"
                and not status_of(pid)["State"].startswith("Z")
            ):
                return int(pid)
    return None


def await_reader(process):
    return wait_until(lambda: find_reader(process), process)


def assert_confined(pid):
    status = status_of(pid)
    assert set(status["Uid"].split()) == {str(os.geteuid() or WORKER_ID)}
    assert int(status["CapPrm"], 16) == 0
    assert re.search(r"address space +\d+", Path(f"/proc/{pid}/limits").read_text())


@pytest.mark.parametrize("options", [[], ["--rotate", "0.1"]], ids=["one-file", "rotated"])
def test_one_reader_serves_every_reading(processes, options):
    listener = Listener(processes, *options)
    reader = await_reader(listener.process)
    assert_confined(reader)
    for entries in (5, 10, 15):
        listener.puppet.ask("work", 5)
        listener.await_entries("work", entries)
    assert await_reader(listener.process) == reader
    if not options:
        # The collector would lose this if it opened and closed the file for its reader.
        lock = rf"POSIX .* {listener.process.pid} \S+:{Path('dbmbpf.data').stat().st_ino} "
        assert re.search(lock, Path("/proc/locks").read_text())
        assert listener.last["dbmbpf_failed_reads_total"] == 0
    listener.puppet.finish()


def test_metrics_go_on_after_the_reader_has_crashed(processes):
    listener = Listener(processes)
    listener.puppet.ask("work", 5)
    listener.await_entries("work", 5)
    os.kill(await_reader(listener.process), signal.SIGKILL)
    assert re.search("metrics stand still.*dbmbpf.data.*crashed", listener.process.stderr.readline())
    listener.puppet.ask("work", 2)
    listener.await_entries("work", 7)
    assert "up to date again" in listener.process.stderr.readline()
    assert listener.last["dbmbpf_failed_reads_total"] == 1
    listener.puppet.finish()
    assert spent() == {"work": 70}
    assert_whole()


def test_a_reader_that_hangs_does_not_hold_up_the_end(processes):
    listener = Listener(processes)
    reader = await_reader(listener.process)
    os.kill(reader, signal.SIGSTOP)
    listener.puppet.ask("work", 3)
    wait_until(lambda: column_so_far("indirect_call") == {"work": 30}, listener.process)
    listener.scrape()
    listener.puppet.finish()
    assert "stand still" not in listener.process.stderr.read()
    assert spent() == {"work": 30}


@pytest.mark.privileged
def test_top_goes_on_after_the_reader_has_crashed(processes):
    puppet = Puppet(processes, puppet_with("names.c"))
    top = processes.start(DBMBPF, "top", "-p", puppet.pid, "--mode", "exact", stdout=subprocess.PIPE)
    assert "1 process running" in top.stdout.readline()
    reader = await_reader(top)
    assert_confined(reader)
    os.kill(reader, signal.SIGKILL)
    puppet.ask("work", 100)
    assert any(line.endswith(" work\n") for line in top.stdout)
    puppet.finish()
    assert top.wait() == 0


@pytest.mark.privileged
@pytest.mark.usefixtures("public_dbmbpf")
def test_metrics_under_sudo(processes, monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(machine.NOBODY))
    listener = Listener(processes)
    listener.puppet.ask("work", 5)
    listener.await_entries("work", 5)
    assert_confined(await_reader(listener.process))


def test_metrics_of_a_file_that_is_copied_into_place(processes):
    listener = Listener(processes)
    listener.puppet.ask("work", 5)
    listener.await_entries("work", 5)
    Path("dbmbpf.data").unlink()
    listener.puppet.ask("work", 5)
    listener.await_entries("work", 10)


def test_a_log_is_read_without_its_index(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher())
    puppet.ask("work", 2)
    wait_until(lambda: column_so_far("indirect_call") == {"work": 20}, puppet.process)
    puppet.process.kill()
    puppet.process.wait()
    Path("dbmbpf.data-shm").unlink()
    run(DBMBPF, "views")
    assert run("sqlite3", "dbmbpf.data", "SELECT indirect_call FROM by_region").stdout == "20\n"


def kill_the_reader_of(views):
    """Does nothing if the reader has finished by the time that it is found."""
    reader = None
    while not reader and views.poll() is None:
        reader = find_reader(views)
    if reader:
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            os.kill(reader, signal.SIGSTOP)
            assert_confined(reader)
            os.kill(reader, signal.SIGKILL)


def test_views_says_that_its_reader_crashed_and_changes_nothing(processes):
    run(BIN.parent / "tests/unit/large_recording", "large.data", 150000, 1, "exact")
    status = 0
    while status == 0:
        before = Path("large.data").read_bytes()
        views = processes.start(DBMBPF, "views", "large.data", stderr=subprocess.PIPE)
        kill_the_reader_of(views)
        message, status = views.communicate()[1], views.returncode
    assert "large.data: the process that was reading it crashed" in message
    assert status == 1
    assert Path("large.data").read_bytes() == before


def test_views_says_that_its_reader_ran_out_of_memory():
    run(BIN.parent / "tests/unit/large_recording", "large.data", 500000, 1, "exact")
    assert re.search(
        "large.data: .* memory", error_of("prlimit", f"--as={100 << 20}", DBMBPF, "views", "large.data")
    )


@pytest.mark.privileged
@pytest.mark.usefixtures("public_dbmbpf")
def test_cachesim_of_a_command_leaves_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(machine.NOBODY))
    program = build(write("empty.c", "int main(void) { return 0; }"), "--dbmbpf=trace")
    script = f'grep -E "^(Uid|CapPrm)" /proc/$PPID/status; echo $USER; {program}'
    lines = run(DBMBPF, "cachesim", "--", "sh", "-c", script).stdout.splitlines()
    assert lines[0].split()[1:] == [str(machine.NOBODY)] * 4
    assert int(lines[1].split()[1], 16) == 0
    assert lines[2] == "nobody"
    assert any("(all)" in line for line in lines)
