"""What all commands have in common."""

import os
import pty
import select
import subprocess

import pytest

from harness.commands import DBMBPF, DRIVERS, error_of, run


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["reprot"], "'report'"),
        (["recrd", "-p", "1"], "'record'"),
        (["simp"], "'simpoint'"),
        (["help", "Doctor"], "'doctor'"),
        (["version"], "'--version'"),
        (["report", "--fromat=csv"], "--format"),
        (["record", "--durration", "1"], "--duration"),
    ],
)
def test_a_slip_gets_a_suggestion(typed, meant):
    assert f"did you mean {meant}?" in run(DBMBPF, *typed, status=2).stderr


@pytest.mark.parametrize("typed", [["xylophone"], ["x" * 100_000], [""], ["report", "--xylophone"]], ids=len)
def test_a_strange_word_gets_none(typed):
    assert "did you mean" not in error_of(DBMBPF, *typed)


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_drivers_explain_their_own_options(driver):
    text = run(driver, "--help").stdout
    assert text.startswith(f"Usage: {driver.name} ")
    assert "--dbmbpf=bbv" in text


def test_recorded_command_keeps_its_way_with_closed_pipes():
    status = ["grep", "SigIgn", "/proc/self/status"]
    for restore in (True, False):  # Python itself ignores SIGPIPE
        recorded = run(DBMBPF, "record", "--", *status, status=None, restore_signals=restore)
        assert recorded.stdout == run(*status, restore_signals=restore).stdout


def test_progress_shows_on_a_terminal_and_is_erased():
    ours, theirs = pty.openpty()
    command = [DBMBPF, "simpoint", "-", "--write", "none"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
    with (
        subprocess.Popen(command, stderr=theirs, env={"TERM": "xterm"}, **pipes) as shown,
        subprocess.Popen(command, stderr=subprocess.PIPE, env={"TERM": "xterm"}, **pipes) as piped,
    ):
        while not select.select([ours], [], [], 0.1)[0]:
            for process in (shown, piped):
                process.stdin.write(b"T:1:100 :2:50" + b" " * 100_000 + b"\n")
        assert piped.communicate()[1] == b""
    text = b""
    while select.select([ours], [], [], 0)[0]:
        text += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"reading intervals: " in text
    assert text.endswith(b"\r\x1b[K")
