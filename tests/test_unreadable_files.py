"""Files that hang, change or vanish under the collector: it goes on, and the report says what was lost."""

import fcntl
import mmap
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import machine
from harness.commands import DBMBPF, ROOT, build, error_of, launcher, record, run, spent
from harness.live import Collector, Puppet, stopped, wait_until
from harness.scenes import assert_whole, notices, plugin, puppet_with, so_far

pytestmark = pytest.mark.modules("annotated")


@pytest.fixture
def serve(processes):
    """Moves files to a FUSE mount and gives their new paths. It hangs while a file named `hang` exists."""
    hang = Path("hang").resolve()

    def move(*files):
        machine.need("FUSE", "unshare", "--mount", "test", "-w", "/dev/fuse")
        Path("backing").mkdir()
        for file in files:
            shutil.move(file, "backing")
        command = ["unshare", "--mount", sys.executable, ROOT / "tests/harness/fuse.py"]
        server = processes.start(*command, stdout=subprocess.PIPE)
        assert server.stdout.readline() == "mounted\n"
        return [Path(f"/proc/{server.pid}/cwd/served/{Path(file).name}") for file in files]

    yield move
    hang.unlink(missing_ok=True)


@pytest.mark.privileged
def test_top_reads_a_recording_on_fuse(serve):
    record(build("puppet.c"), input="work 3\n")
    [path] = serve("dbmbpf.data")
    assert run(DBMBPF, "top", "-n", "1", path).stdout.endswith(" work\n")


@pytest.mark.privileged
def test_library_on_fuse_is_counted_even_if_that_hangs_later(recorded, serve):
    program = puppet_with("loader.c")
    [library] = serve(plugin("inner", "-g"))
    with recorded(program, before=[("load", library)]) as puppet:
        puppet.ask("call", 20)
        wait_until(lambda: "inner" in so_far(), recorded.collector)
        Path("hang").touch()
        puppet.ask("call", 300)
    assert spent()["inner"] == 320
    assert "spend.h" in str(spent("line"))
    assert_whole()


@pytest.mark.privileged
def test_library_whose_file_system_hangs(recorded, serve):
    program = puppet_with("loader.c")
    [library] = serve(plugin("inner"))
    if recorded.attaches:
        puppet = Puppet(recorded.processes, program)
        puppet.ask("load", library)
        Path("hang").touch()
        with Collector(recorded.processes, puppet.pid):
            puppet.ask("work", 2)
    else:
        with recorded(program) as puppet:
            with stopped(recorded.collector):
                puppet.ask("load", library)
                Path("hang").touch()
            puppet.ask("work", 2)
    assert spent() == {"work": 20}
    assert "inner.so: its file system does not answer" in notices("loss")


@pytest.mark.privileged
def test_executable_whose_file_system_hangs(processes, serve):
    puppet = Puppet(processes, *serve(build("puppet.c")))
    Path("hang").touch()
    assert "does not answer" in error_of(DBMBPF, "record", "-p", puppet.pid)


@pytest.mark.privileged
def test_debug_link_into_a_file_system_that_hangs(processes, serve):
    program = build("puppet.c", "-O2", "-g")
    run("objcopy", "--only-keep-debug", program, "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    [debug] = serve("program.debug")
    Path("program.debug").symlink_to("served/program.debug")
    puppet = Puppet(processes, program, ["nsenter", "--mount", "--target", debug.parts[2]])
    for hangs in [False, True]:
        if hangs:
            Path("hang").touch()
        with Collector(processes, puppet.pid):
            puppet.ask("work", 2)
        assert spent() == {"work": 20}
        assert ("(unknown)" in spent("line")) == hangs


@pytest.mark.privileged
def test_code_file_under_a_lease(processes):
    program, library = build("puppet.c"), plugin("inner")
    script = (
        "import fcntl, mmap, os, signal, subprocess, sys;"
        "signal.signal(signal.SIGIO, signal.SIG_IGN); file = os.open(sys.argv[1], os.O_RDWR);"
        f"code = mmap.mmap(file, 0, prot={mmap.PROT_READ | mmap.PROT_EXEC});"
        f"fcntl.fcntl(file, {fcntl.F_SETLEASE}, {fcntl.F_WRLCK}); subprocess.run(sys.argv[2])"
    )
    puppet = Puppet(processes, program, [sys.executable, "-c", script, library])
    with Collector(processes, puppet.process.pid):
        puppet.ask("work", 2)
    assert spent() == {"work": 20}
    assert "inner.so: another process holds a lease" in notices("loss")


def test_library_is_overwritten_before_the_collector_reads_it(processes):
    """The two have the same counters, so one's counts would pass for the other's."""
    program, one, two = puppet_with("loader.c"), plugin("one"), plugin("two")
    puppet = Puppet(processes, program, launcher())
    puppet.ask("work", 2)
    with stopped(puppet.process):
        puppet.ask("load", one)
        puppet.ask("call", 300)
        puppet.ask("unload")
        shutil.copyfile(two, one)
    puppet.finish()
    assert spent() == {"work": 20}
    assert "one.so was overwritten" in notices("loss")
