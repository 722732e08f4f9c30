"""Each mistake gets a message with its cause and a remedy, a non-zero status, and loses nothing."""

import contextlib
import re
import sqlite3
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from harness import machine
from harness.commands import CLANG, DBMBPF, build, error_of, launcher, record, run, spent, write
from harness.live import Puppet

RECORDING = Path("dbmbpf.data")


def assert_says(message, *patterns):
    for pattern in patterns:
        assert re.search(pattern, message, re.I), f"no '{pattern}' in: {message}"


@pytest.fixture
def _recording():
    record(build("regions.c"), "scopes")


def test_no_such_process():
    beyond_any = Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert_says(error_of(DBMBPF, "record", "-p", beyond_any), beyond_any, "no (such )?process")
    assert not RECORDING.exists()


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("record -p abc", "abc"),
        ("record -p 12x", "12x"),
        ("record -p 0", "0"),
        ("record -d soon -- ./program", "soon"),
        ("record -d -1 -- ./program", "-1"),
        ("record", "-p"),
        ("record --frobnicate -- ./program", "frobnicate"),
        ("record -- ./absent", "absent"),
        ("report absent.data", "absent.data"),
        ("report --by colour", "function.*colour"),
        ("report --format xml", "csv.*xml"),
        ("report --sort colour", "colour"),
        ("report --limit many", "many"),
        ("report -o absent/out.txt", "absent/out.txt"),
        ("report -o /dev/full", "space"),
        ("report -o dbmbpf.data", "dbmbpf.data"),
        ("inspect absent", "absent"),
        ("inspect dbmbpf.data", "ELF"),
        ("repot", "repot"),
    ],
)
@pytest.mark.usefixtures("_recording")
def test_bad_arguments(arguments, mention):
    assert_says(error_of(DBMBPF, *arguments.split()), mention)
    assert spent()["body"] == 35
    assert not Path("dbmbpf.data.old").exists()


def test_attaching_without_privileges(processes, public_dbmbpf):
    puppet = Puppet(processes, build("puppet.c"), machine.as_ordinary_user())
    assert_says(
        error_of(*machine.as_ordinary_user(), public_dbmbpf, "record", "-p", puppet.pid), "root", "sudo"
    )
    assert not puppet.is_counting()


@pytest.mark.privileged
def test_attaching_on_a_kernel_without_bpf(processes):
    puppet = Puppet(processes, build("puppet.c"))
    message = error_of(build("without_call.c", name="without_bpf"), DBMBPF, "record", "-p", puppet.pid)
    assert_says(message, "BPF", "CONFIG_BPF_SYSCALL")
    assert not puppet.is_counting()


@pytest.mark.modules("annotated")
def test_launching_or_inspecting_a_program_without_notes():
    plain = build("echo.c", compilers=CLANG)
    assert_says(error_of(*launcher(), plain, 0), "program", "dbmbpf-cc")
    assert_says(error_of(DBMBPF, "inspect", plain), "program", "dbmbpf-cc")


@pytest.mark.privileged
def test_attaching_to_a_program_without_notes(processes):
    plain = processes.start(
        build("echo.c", compilers=CLANG), 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    plain.stdout.readline()
    assert_says(error_of(DBMBPF, "record", "-p", plain.pid), "dbmbpf-cc")
    assert not RECORDING.exists()


@pytest.mark.parametrize("output", ["absent/out.data", "locked/out.data", "locked"])
def test_unwritable_output_is_found_before_the_command_runs(public_dbmbpf, output):
    Path("locked").mkdir(mode=0o555)
    command = [*machine.as_ordinary_user(), public_dbmbpf, "record", "-o", output, "--", build("echo.c"), 0]
    done = run(*command, status=None)
    assert 0 < done.returncode < 128
    assert_says(done.stderr, output, "-o")
    assert done.stdout == ""
    assert Path("locked").is_dir()


@pytest.mark.usefixtures("_recording")
def test_truncated_recording():
    whole = RECORDING.read_bytes()
    for size in [50, 1000, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 1]:
        RECORDING.write_bytes(whole[:size])
        assert_says(error_of(DBMBPF, "report"), "dbmbpf.data", "truncated|damaged|cut short", "again")


def test_foreign_files():
    with contextlib.closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE shopping(item)")
    for path in [
        Path("other.db"),
        write("text", "no recording\n" * 100),
        write("empty", ""),
        build("echo.c"),
    ]:
        before = path.read_bytes()
        assert_says(error_of(DBMBPF, "report", path), path.name, "not a (dbmbpf )?recording|empty", "record")
        assert path.read_bytes() == before


@pytest.mark.usefixtures("_recording")
def test_recording_in_a_newer_format():
    with contextlib.closing(sqlite3.connect(RECORDING)) as database:
        database.execute("PRAGMA user_version = 99")
    assert_says(error_of(DBMBPF, "report"), "99", "newer")


@pytest.mark.modules("annotated")
def test_notes_in_a_newer_format():
    program = build("regions.c")
    with program.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".note.dbmbpf.module")
        header_and_owner = 12 + len(b"dbmbpf\0")
        file.seek(section["sh_offset"] + header_and_owner + -header_and_owner % section["sh_addralign"])
        file.write(bytes([99]))
    assert_says(error_of(DBMBPF, "inspect", program), "99", "newer")
    assert_says(error_of(*launcher(), program, "scopes"), "99", "newer")


def test_truncated_program():
    program = build("regions.c")
    program.write_bytes(program.read_bytes()[:3000])
    assert_says(error_of(DBMBPF, "inspect", program), "program", "truncated|damaged|cut short")
