"""`dbmbpf top`, in tmux and without a terminal."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness.commands import DBMBPF, error_of, launcher, record, run
from harness.live import Puppet, wait_until
from harness.scenes import puppet_with

ODD_NAME = "=1+1,<script>\x1b[31m\x1b]0;title\x07"
ODD_SHOWN = r"=1+1,<script>\x1b[31m\x1b]0;title\x07"


class Terminal:
    """A tmux server of the test's own, in which a shell runs top and then tells how it left the terminal."""

    def __init__(self, processes, *arguments):
        Path("scratch").mkdir()
        self.server = processes.start("tmux", "-S", "tmux", "-f", "/dev/null", "-D")
        wait_until(Path("tmux").exists, self.server)
        command = shlex.join(
            ["env", f"TMPDIR={Path('scratch').resolve()}", str(DBMBPF), "top", *map(str, arguments)]
        )
        script = f'echo before; a=$(stty -g); {command}; s=$?; [ "$a" = "$(stty -g)" ] && echo "same $s"; cat'
        self.tmux("new-session", "-d", "-x", "120", "-y", "20", "sh", "-c", script)

    def tmux(self, *words):
        return run("tmux", "-S", "tmux", *words).stdout

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def await_lines(self, condition):
        seen = []

        def holds():
            seen[:] = self.lines()
            return condition(seen)

        wait_until(holds, self.server)
        return seen

    def await_text(self, text):
        return self.await_lines(lambda lines: text in "\n".join(lines))

    def leave(self, key):
        self.tmux("send-keys", key)
        lines = self.await_text("same 0")
        assert lines[0] == "before"
        assert "bytes/s" not in "".join(lines)
        assert not list(Path("scratch").iterdir())


def regions(lines):
    return [line.split()[-1] for line in lines if re.search(r"%  program", line)]


def test_it_sorts_scrolls_and_follows_a_resize(processes):
    script = f"work 1000\nscope {ODD_NAME}\nmany 6\n"
    record(puppet_with("names.c"), input=script)
    terminal = Terminal(processes, "dbmbpf.data")
    assert regions(terminal.await_text(ODD_SHOWN))[0] == "work"
    assert terminal.tmux("display", "-p", "#{pane_title}").strip() != "title"

    terminal.tmux("send-keys", "r")
    names = [ODD_SHOWN, *(f"name-{i}" for i in range(6)), "work"]
    assert regions(terminal.await_text("by region")) == names
    terminal.await_text("Nobody is writing")

    terminal.tmux("resize-window", "-x", "70", "-y", "7")
    lines = terminal.await_lines(lambda lines: lines[-1].startswith("1-3 of 8"))
    assert regions(lines)[1:] == names[1:3]
    terminal.tmux("send-keys", "NPage", "NPage")
    assert regions(terminal.await_text("6-8 of 8")) == names[-3:]
    terminal.tmux("resize-window", "-x", "120", "-y", "20")
    terminal.leave("q")


@pytest.mark.privileged
def test_it_attaches_marks_estimates_and_leaves_nothing(processes):
    puppet = Puppet(processes, puppet_with("names.c"))
    terminal = Terminal(processes, "-p", puppet.pid, "--every", "10")

    def shows_work(lines):
        puppet.ask("work", 1000)
        return any(re.match(r"~ .* [kM]B .* work$", line) for line in lines)

    assert "estimated" in "".join(terminal.await_lines(shows_work))
    assert not list(Path().glob("dbmbpf.data*"))
    terminal.leave("C-c")
    assert not puppet.is_counting()


def test_a_batch_follows_a_rotated_recording_to_its_end(processes):
    puppet = Puppet(processes, puppet_with("names.c"), launcher("--rotate", "0.1"))
    wait_until(Path("dbmbpf.data").exists, puppet.process)
    top = processes.start(DBMBPF, "top", "--refresh", "0.1", "dbmbpf.data", stdout=subprocess.PIPE)
    text = top.stdout.readline()
    for entries in [300, 400]:
        puppet.ask("work", entries)
        while not (line := top.stdout.readline()).endswith(" work\n"):
            text += line
        text += line
    puppet.finish()
    text += top.stdout.read()
    assert top.wait() == 0
    assert "\x1b" not in text

    units = {"s": 1, "ms": 1e-3, "us": 1e-6, "": 1, "k": 1e3, "M": 1e6}
    total = 0
    for table in text.split("rates over the last ")[1:]:
        span, unit = table.split()[:2]
        if row := re.search(r"([\d.]+) ?([kM]?) +[\d.]+%  program +work", table):
            total += float(span) * units[unit] * float(row[1]) * units[row[2]]
    assert total == pytest.approx(700, rel=0.02)


@pytest.mark.privileged
def test_a_closed_pipe_ends_it_quietly(processes):
    puppet = Puppet(processes, puppet_with("names.c"))
    Path("scratch").mkdir()
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": {**os.environ, "TMPDIR": "scratch"},
    }
    top = processes.start(DBMBPF, "top", "-p", puppet.pid, **options)
    top.stdout.close()
    assert (top.stderr.read(), top.wait()) == ("", 0)
    assert not list(Path("scratch").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give one of"),
        (["-p", "1", "file"], "give one of"),
        (["--mode", "exact", "file"], "not for a FILE"),
        (["--sort", "size", "file"], "--sort takes"),
        (["--refresh", "0.01", "missing"], "no such file"),
        (["--refresh", "0.01", DBMBPF], "not a dbmbpf recording"),
        (["--cgroup", "."], "not a cgroup"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    assert message in error_of(DBMBPF, "top", *arguments)


@pytest.mark.whole_system
def test_the_whole_machine(processes):
    """In a guest, the file stands empty for long enough to be read so."""
    puppet = Puppet(processes, puppet_with("names.c"))
    assert "1 process running" in run(DBMBPF, "top", "-a", "--batch", "-n", "1").stdout
    puppet.finish()
