"""What all commands have in common: help, suggestions, progress, closed pipes, and names that stay text."""

import csv
import gzip
import io
import json
import os
import pty
import re
import select
import subprocess

import pytest

from harness.commands import DBMBPF, DRIVERS, ROOT, build, compile_to, error_of, launcher, record, run, write

# Each command, and ways to run it on the recording and the program of `_awkward`.
# Each way is run in every format that it takes. True says that it must show the regions' names.
USES = {
    "record": [(["-o", "again.data", "--", "./program"], False)],
    "top": [(["--refresh", "0.01", "dbmbpf.data"], True)],
    "report": [([], True), (["--backend", "echo.so"], True), (["--by", "region,thread,function,line"], True)],
    "cti": [([], True), (["--by", "region,site"], True)],
    "bbv": [([], False), (["--region", "\x1b[31mred\x07", "-o", "vectors"], False)],
    "simpoint": [(["--region", "\x1b[31mred\x07"], False), (["--region", "=1+1,<script>"], False)],
    "diff": [(["dbmbpf.data", "dbmbpf.data", "-n", "0"], True)],
    "merge": [(["-o", "merged.data", "dbmbpf.data"], False)],
    "trace": [(["traced.data"], True)],
    "cachesim": [(["traced.data"], True), (["traced.data", "--by", "region,thread,function,line"], True)],
    "views": [([], False)],
    "inspect": [(["program", "--section", "regions"], True)],
    "doctor": [([], False)],
}
AWKWARD = r"""#include <dbmbpf.h>
static volatile int sink;
static void work(void) { for (int i = 0; i < 300; i++) sink += i; }
static void (*volatile call)(void) = work;
#line 1 "=2+2,<script>\033[32m.c"
int main(void) {
    for (int i = 0; i < 20; i++) {
        { DBMBPF_SCOPE("=1+1,<script>"); call(); }
        { DBMBPF_SCOPE("\033[31mred\007"); call(); }
        { DBMBPF_SCOPE("\302\23333m</script>"); call(); }
    }
}
"""


@pytest.fixture
def _awkward():
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/include"]
    compile_to("echo.so", "g++", ROOT / "tests/programs/echo_backend.cpp", *flags)
    program = build(write("awkward.c", AWKWARD), "-O1", "-g", "--dbmbpf=bbv")
    record(program, options=["--cti", "--interval", "10k"])
    traced = build(write("awkward.c", AWKWARD), "-O1", "-g", "--dbmbpf=trace", name="traced")
    record(traced, options=["--trace", "-o", "traced.data"])


def ways_to_run(command):
    for arguments, shows_names in USES[command]:
        yield arguments, "table", shows_names
        if "--backend" in arguments or "--format" not in run(DBMBPF, "help", command).stdout:
            continue
        listed = re.search(r"--format takes (.*), not", error_of(DBMBPF, command, "--format=?", *arguments))[
            1
        ]
        for name in re.split(", | or ", listed):
            if name == "drmemtrace":  # a folder, without names
                continue
            if name in ("csv", "json") or (name != "table" and "--by" not in arguments):
                yield ["--format", name, *arguments], name, shows_names and name != "callgrind"  # no regions


def test_every_command_is_in_the_table():
    listed = run(DBMBPF, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    assert {line.split()[0] for line in listed.splitlines()} == set(USES), "add the command to USES"


@pytest.mark.parametrize("command", USES)
def test_help_has_examples(command):
    text = run(DBMBPF, command, "--help").stdout
    assert f"dbmbpf {command}" in text.split("Examples:\n")[1]
    assert run(DBMBPF, "help", command).stdout == text


@pytest.mark.usefixtures("_awkward")
@pytest.mark.parametrize("command", USES)
def test_closed_pipe_changes_neither_status_nor_messages(command):
    def outcome(arguments, output):
        done = subprocess.run(
            [DBMBPF, command, *arguments], stdout=output, stderr=subprocess.PIPE, check=False
        )
        return done.returncode, set(done.stderr.splitlines())

    reader, closed = os.pipe()
    os.close(reader)
    for arguments in [["--help"], *(way[0] for way in ways_to_run(command))]:
        usual_status, usual_messages = outcome(arguments, subprocess.DEVNULL)
        status, messages = outcome(arguments, closed)
        assert status == usual_status == 0, arguments
        assert command == "record" or messages <= usual_messages, arguments  # its message has a duration
    os.close(closed)


@pytest.mark.usefixtures("_awkward")
@pytest.mark.parametrize("command", USES)
def test_output_that_is_lost_is_a_failure(command):
    for arguments in [["--help"], *(way[0] for way in ways_to_run(command))]:
        if subprocess.run([DBMBPF, command, *arguments], capture_output=True, check=True).stdout:
            message = error_of("sh", "-c", '"$@" >/dev/full', "sh", DBMBPF, command, *arguments)
            assert "cannot write to standard output" in message, arguments


@pytest.mark.usefixtures("_awkward")
@pytest.mark.parametrize("command", USES)
def test_names_stay_text(command):
    for arguments, form, shows_names in ways_to_run(command):
        done = subprocess.run([DBMBPF, command, *arguments], capture_output=True, check=True)
        output = gzip.decompress(done.stdout) if form == "pprof" else done.stdout
        assert not re.search(rb"\x1b\[3\dm|red\x07|\xc2\x9b33m", output + done.stderr), arguments
        assert not shows_names or b"1+1" in output, arguments
        if form in ("csv", "zray"):
            cells = [cell for row in csv.reader(io.StringIO(output.decode())) for cell in row]
            assert not [cell for cell in cells if cell.startswith(("=", "<script>"))], arguments
        if form == "json":
            assert "=1+1,<script>" in str(json.loads(output)) or not shows_names, arguments
        if form == "html":
            assert not re.search(rb",<script>|33m</script>", output), arguments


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
        recorded = run(*launcher(), *status, status=None, restore_signals=restore)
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
