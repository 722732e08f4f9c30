"""A process's notes, memory and paths cannot crash or hang the collector, or lead it to other files."""

import ctypes
import os
import random
import signal
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from harness.commands import CLANG, DBMBPF, build, launcher, run, spent, write
from harness.live import Collector, Puppet
from harness.machine import NOBODY
from harness.scenes import in_vm, kilobytes, object_of, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

IN_ACCESS_MODIFY_ATTRIB_OPEN = 0x1 | 0x2 | 0x4 | 0x20


@pytest.fixture
def bystander():
    """Makes a file that nobody may open, read, write or change the mode of from then on."""
    libc = ctypes.CDLL(None)
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:

        def watch(path):
            assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_ACCESS_MODIFY_ATTRIB_OPEN) > 0
            return path

        watch.was_touched = lambda: bool(events.read(4096))
        yield watch


def assert_any_recording_is_read_without_a_crash():
    if Path("dbmbpf.data").exists():
        for by in ["region", "process,thread,block"]:
            assert run(DBMBPF, "report", "--by", by, status=None).returncode in (0, 1)


DAMAGE = [
    *["counts", "no-stride", "huge-stride", "parents", "owners", "module", "names", "everything"],
    *["arena-pointer", "process-pointer"],
    pytest.param("shrunk", marks=[pytest.mark.privileged, pytest.mark.kernel]),
    pytest.param("grown", marks=pytest.mark.privileged),
    *range(1, 9),  # seeds
]


@pytest.mark.parametrize("what", DAMAGE)
def test_process_damages_its_arena_and_its_parent_is_still_counted(recorded, what):
    program = build("puppet.c", "-O2", object_of("parts/damage.c", compilers=CLANG))
    with recorded(program, may_fail=True) as puppet:
        puppet.ask("work", 1)
        child = puppet.ask("in-child")
        puppet.ask("work", 20)
        puppet.ask("where")
        puppet.ask("damage", what)
        os.kill(child, signal.SIGKILL)
        assert puppet.process.stdout.readline() == f"{signal.SIGKILL.value}\n"
        puppet.ask("work", 300)
        assert kilobytes(recorded.collector.pid, "VmHWM") < 512 << 10
    assert spent("process")[str(puppet.pid)] == 3010
    assert_any_recording_is_read_without_a_crash()


@pytest.mark.privileged
@pytest.mark.parametrize("what", DAMAGE)
def test_attach_to_a_process_that_is_damaged_already(processes, what):
    puppet = Puppet(processes, build("puppet.c", "-O2", object_of("parts/damage.c", compilers=CLANG)))
    collector = Collector(processes, puppet.pid)
    puppet.ask("work", 1)
    puppet.ask("where")
    puppet.ask("damage", what)
    collector.stop(statuses=(0, 1))
    assert_any_recording_is_read_without_a_crash()
    Collector(processes, puppet.pid, may_refuse=True).stop(statuses=(0, 1))
    assert_any_recording_is_read_without_a_crash()


def damage_notes(program, section_name, seed):
    chance = random.Random(seed)
    with program.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(section_name)
        for _ in range(1 + section["sh_size"] // 1000):
            file.seek(section["sh_offset"] + chance.randrange(section["sh_size"] - 4))
            file.write(chance.choice([b"\xff\xff\xff\x7f", b"\0", chance.randbytes(2)]))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("section", [".note.dbmbpf", ".note.dbmbpf.module"])
@pytest.mark.parametrize("way", ["launch", pytest.param("attach", marks=pytest.mark.privileged)])
def test_damaged_notes(processes, way, section, seed):
    """Its own damaged notes may crash the program. dbmbpf passes that on as a status, not as a signal."""
    program = build("puppet.c")
    damage_notes(program, section, seed)
    if way == "launch":
        assert run(*launcher(), program, input="work 1\n", status=None).returncode >= 0
    else:
        puppet = Puppet(processes, program)
        collector = Collector(processes, puppet.pid, may_refuse=True)
        puppet.process.communicate("work 1\n")
        assert collector.process.wait() in (0, 1)
    assert_any_recording_is_read_without_a_crash()


def swap_for_link(path, destination):
    Path("link").symlink_to(destination)
    Path("link").replace(path)


@pytest.mark.privileged
@pytest.mark.parametrize("decoy", [in_vm("library"), "pipe"])
def test_paths_of_modules_are_swapped_for_links(processes, bystander, decoy):
    program, library, other = puppet_with("loader.c"), plugin("inner"), plugin("other")
    if decoy == "pipe":
        other.unlink()
        os.mkfifo(other)
    puppet = Puppet(processes, program)
    puppet.ask("load", library)
    for path in [program, library]:
        swap_for_link(path, other)
        Path(f"{path} (deleted)").symlink_to(other)  # as /proc/PID/maps now spells it
    bystander(other)
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
        puppet.ask("call", 20)
    assert spent() == {"work": 10, "inner": 20}
    assert not bystander.was_touched()


def test_debug_file_that_is_a_pipe(recorded):
    program = build("puppet.c", "-O2", "-g")
    run("objcopy", "--only-keep-debug", program, "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    Path("program.debug").unlink()
    os.mkfifo("program.debug")
    with recorded(program) as puppet:
        puppet.ask("work", 2)
    assert spent() == {"work": 20}


@pytest.mark.privileged
def test_debug_link_does_not_lead_out_of_a_chroot(processes, bystander):
    Path("jail").mkdir()
    program = build("puppet.c", "-O2", "-g", "-static", name="jail/program")
    run("objcopy", "--only-keep-debug", program, "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    Path("jail/program.debug").symlink_to(bystander(Path("program.debug").resolve()))
    Path("jail/.debug").symlink_to("..")
    puppet = Puppet(processes, "/program", ["chroot", "jail"])
    with Collector(processes, puppet.pid):
        puppet.ask("work", 2)
    assert spent("line") == {"(unknown)": 20}
    assert not bystander.was_touched()


OUTPUTS = ["dbmbpf.data", "dbmbpf.data.old", "dbmbpf.data-wal", "dbmbpf.data-shm", "dbmbpf.data-journal"]


@pytest.mark.parametrize("name", [*OUTPUTS, "ready"])
def test_link_in_the_place_of_an_output(bystander, name):
    program = build("echo.c")
    write("dbmbpf.data", "an earlier one")
    swap_for_link(name, bystander(write("precious", "precious")))
    run(*launcher("--ready-file", "ready"), program, 0, status=None)
    assert not bystander.was_touched()


def test_outputs_are_swapped_for_links_during_the_recording(recorded, bystander):
    program, precious = build("puppet.c"), bystander(write("precious", "precious"))
    with recorded(program, may_fail=True) as puppet:
        puppet.ask("work", 1)
        for name in OUTPUTS:
            swap_for_link(name, precious)
        puppet.ask("work", 1)
    assert not bystander.was_touched()


@pytest.mark.privileged
@pytest.mark.parametrize(
    "meddling", ['ln -sf "$1" "$file"', '[ ! -f "$file" ] || true >"$file"'], ids=["swapped", "emptied"]
)
def test_users_command_meddles_with_the_files_of_roots_launch(public_dbmbpf, bystander, meddling):
    program, precious = build("puppet.c"), bystander(write("precious", "precious"))
    script = f'for file in "${{DBMBPF_LAUNCH:?}}".*; do {meddling}; done; echo work 2 | "$0"'
    sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "SUDO_USER": "nobody"}
    run(*launcher(dbmbpf=public_dbmbpf), "sh", "-c", script, program, precious, env=os.environ | sudo)
    assert spent() == {"work": 20}
    assert not bystander.was_touched()
