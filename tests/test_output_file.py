"""The output is removed, moved or replaced during a recording, or lies on a file server."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import file_servers, machine
from harness.commands import DBMBPF, build, document, done_building, launcher, record, run, spent
from harness.live import Puppet, stopped, wait_until
from harness.metrics import Listener

OUTPUT = Path("folder/out")


def holds(units, path=OUTPUT):
    done = run(DBMBPF, "report", path, "--format", "csv", "--by", "region", status=None)
    rows = [line.split(",") for line in done.stdout.splitlines()]
    return any(row[rows[0].index("indirect_call")] == str(units) for row in rows)


def assert_whole_with(units, path=OUTPUT):
    assert spent("region", path) == {"work": units}
    assert document("report", path)["recording"]["counted_exactly"]
    assert run("sqlite3", "-readonly", f"file:{path}?immutable=1", "PRAGMA integrity_check").stdout == "ok\n"


def names(folder=OUTPUT.parent):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def _folder(_own_folder):
    OUTPUT.parent.mkdir()


@pytest.mark.parametrize(
    "meddling",
    [
        "rm folder/out",
        "rm folder/out-wal",
        "rm folder/out-shm",
        "rm folder/out*",
        "mv folder/out moved",
        "rm -r folder",
        "rm -r folder; mkdir folder",
        "mv folder moved",
        "touch folder/out*",
    ],
)
def test_recording_is_whole_at_the_end(recorded, meddling):
    with recorded(build("puppet.c"), "-o", OUTPUT) as puppet:
        puppet.ask("work", 1)
        wait_until(lambda: holds(10), recorded.collector)
        run("sh", "-ec", meddling)
        puppet.ask("work", 20)
    assert_whole_with(210)
    assert names() == ["out"]
    assert OUTPUT.stat().st_mode & 0o777 == 0o600


def test_removed_recording_is_put_back_and_survives_a_kill(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher("-o", OUTPUT))
    for units, total in [(1, 10), (20, 210)]:
        puppet.ask("work", units)
        wait_until(lambda total=total: holds(total), puppet.process)
        OUTPUT.unlink()
    wait_until(lambda: holds(210), puppet.process)
    assert "another dbmbpf" in record("true", options=["-o", OUTPUT], status=1).stderr
    puppet.process.kill()
    puppet.process.wait()
    assert spent("region", OUTPUT) == {"work": 210}


def test_command_removes_the_folder_before_any_counts():
    record("sh", "-c", 'rm -r folder; echo work 2 | "$0"', build("puppet.c"), options=["-o", OUTPUT])
    assert_whole_with(20)


@pytest.mark.parametrize("by_recording", [False, True], ids=["file", "recording"])
def test_what_takes_the_name_is_spared(recorded, by_recording):
    program = build("puppet.c")
    with recorded(program, "-o", OUTPUT, may_fail=True) as puppet:
        puppet.ask("work", 1)
        wait_until(lambda: holds(10), recorded.collector)
        if by_recording:
            record(program, options=["-o", "other"], input="work 300\n")
        else:
            Path("other").write_text("precious")
        Path("other").replace(OUTPUT)
        puppet.ask("work", 20)
    assert recorded.collector.returncode == 1
    assert_whole_with(210, re.search(r"the recording is in (\S+)", recorded.messages)[1])
    assert spent("region", OUTPUT) == {"work": 3000} if by_recording else OUTPUT.read_text() == "precious"
    assert len(names()) == 2


def test_folder_that_cannot_be_made_again(recorded, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    with recorded(build("puppet.c"), "-o", OUTPUT, may_fail=True) as puppet:
        puppet.ask("work", 1)
        wait_until(lambda: holds(10), recorded.collector)
        OUTPUT.parent.rename("moved")
        OUTPUT.parent.touch()
        puppet.ask("work", 20)
    assert recorded.collector.returncode == 1
    assert_whole_with(210, re.search(r"the recording is in (\S+)", recorded.messages)[1])


@pytest.mark.parametrize(
    "meddling",
    [
        "true >folder/out",
        "true >folder/out-shm",
        "dd if=/dev/zero of=folder/out bs=4k seek=2 count=8 conv=notrunc",
    ],
)
def test_recording_that_is_written_over_is_an_error(recorded, meddling):
    with recorded(build("puppet.c"), "-o", OUTPUT, may_fail=True) as puppet:
        puppet.ask("work", 1)
        wait_until(lambda: holds(10), recorded.collector)
        run("sh", "-ec", meddling)
        assert puppet.ask("work", 20) == puppet.pid
    assert recorded.collector.returncode == 1
    assert "was written over" in recorded.messages
    assert "holds what was recorded" not in recorded.messages


def total_of_series(folder):
    return sum(spent("region", path).get("work", 0) for path in folder.glob("out*"))


def test_rotation_goes_on_after_a_removal(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher("-o", OUTPUT, "--rotate", 2))
    puppet.ask("work", 1)

    def rotated_files():
        return list(Path().glob("folder/out.2*Z"))

    wait_until(lambda: holds(10) or rotated_files(), puppet.process)
    with stopped(puppet.process):
        # The collector puts back only its current file. On a busy machine it may have finished one already.
        removed = sum(spent("region", path).get("work", 0) for path in rotated_files())
        shutil.rmtree(OUTPUT.parent)
    wait_until(lambda: list(Path().glob("folder/out.2*Z*")), puppet.process)
    puppet.ask("work", 20)
    puppet.finish()
    assert total_of_series(OUTPUT.parent) == 210 - removed


@pytest.fixture(scope="module", params=["nfs", "smb"])
def server(request):
    """Tests that take it must build their programs before they mount."""
    if os.environ.get("DBMBPF_IN_VM") and os.uname().release.startswith("6.1."):
        pytest.skip("in Linux 6.1 the SMB server crashes, and the NFS server takes 90 s to start")
    started = []

    def mount(folder):
        done_building()
        if not started:
            started.append(getattr(file_servers, f"start_{request.param}")())
        return file_servers.mounted(request.param, Path(folder))

    yield mount
    for process in filter(None, started):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.whole_system
def test_every_command_works_on_a_file_server(processes, server):
    program = build("puppet.c")
    with server("here") as here, server("there") as there:
        record(program, options=["-o", here / "out"], input="work 300\n")
        puppet = Puppet(processes, program, launcher("-o", here / "out"))
        puppet.ask("work", 1)
        wait_until(lambda: holds(10, there / "out"), puppet.process)
        puppet.ask("work", 20)
        puppet.finish()
        assert_whole_with(210, here / "out")
        run(DBMBPF, "merge", "-o", here / "out", here / "out", here / "out.old")
        assert_whole_with(3210, here / "out")
        run(DBMBPF, "views", here / "out")
        assert names(here) == ["out", "out.old"]
        for name, units in [("out", 3210), ("out.old", 210)]:
            shutil.copyfile(here / name, "copy")
            assert run("sqlite3", "copy", "SELECT indirect_call FROM by_region").stdout == f"{units}\n"


@pytest.mark.whole_system
def test_metrics_follow_a_rotated_recording_on_a_file_server(processes, server):
    program = build("puppet.c")
    with server("here") as here:
        listener = Listener(processes, "-o", here / "served", "--rotate", "0.1", program=program)
        for entries in (2, 4, 6):
            listener.puppet.ask("work", 2)
            listener.await_entries("work", entries)
        listener.puppet.finish()
        for path in here.glob("served*"):
            path.unlink()


@pytest.mark.whole_system
@pytest.mark.parametrize("meddling", ["removed", "held-open"])
def test_another_host_meddles_on_a_file_server(processes, server, meddling):
    program = build("puppet.c")
    with server("here") as here, server("there") as there:
        puppet = Puppet(processes, program, launcher("-o", here / meddling))
        puppet.ask("work", 1)
        wait_until(lambda: holds(10, there / meddling), puppet.process)
        if meddling == "removed":
            wait_until(lambda: run("rm", there / meddling, status=None).returncode == 0, puppet.process)
        else:
            wait_until(
                lambda: run("sh", "-c", 'sleep 2 <"$0"', there / meddling, status=None).returncode == 0,
                puppet.process,
            )
        puppet.ask("work", 20)
        puppet.finish()
        assert_whole_with(210, here / meddling)
        (here / meddling).unlink()
        assert not list(here.glob(f"{meddling}*"))


@pytest.mark.whole_system
def test_rotation_under_sudo_on_a_file_server(processes, server, public_dbmbpf, request):
    """NFS takes root for nobody, and only the user may enter the folder."""
    program, user = build("puppet.c"), machine.as_ordinary_user() if "nfs" in request.node.name else []
    sudo = {"SUDO_UID": str(machine.NOBODY), "SUDO_GID": str(machine.NOBODY)} if user else {}
    with server("here") as here:
        home = here / "home"
        run(*user, "mkdir", "-m", "700", home)
        options = ["-o", home / "out", "--rotate", 1, "--max-size", "10M", "--ready-file", home / "ready"]
        puppet = Puppet(processes, program, [public_dbmbpf, "record", *options, "--"], env=os.environ | sudo)
        puppet.ask("work", 1)
        wait_until(lambda: re.search(r"out\.2\d+T", run(*user, "ls", home).stdout), puppet.process)
        puppet.ask("work", 20)
        puppet.finish()
        run(*user, "cp", "-r", home, "copy")
    assert total_of_series(Path("copy")) == 210
    assert Path("copy/ready").exists()
