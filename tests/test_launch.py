"""`record -- COMMAND`: the command behaves as it would alone, and is counted from start to end."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import machine
from harness.commands import CLANG, build, column, launcher, record, run, spent
from harness.live import Puppet, launch_with_duration, twin_addresses, wait_until
from harness.scenes import assert_whole, notices


@pytest.mark.parametrize("status", [0, 1, 77])
def test_arguments_streams_and_status_are_passed_on(status):
    done = record(build("echo.c"), status, "two words", "", "-o", input="from outside\n", status=status)
    assert done.stdout == f"[{status}][two words][][-o]\nfrom outside\n"
    assert "to the error stream\n" in done.stderr


@pytest.mark.usefixtures("each_coverage")
def test_death_by_signal_is_passed_on_and_keeps_the_counts():
    done = record(build("echo.c"), -signal.SIGKILL, status=None)
    assert done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    assert column("instructions", "function")["main"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("each_coverage")
def test_signals_are_passed_on(processes, number):
    launch = processes.start(*launcher(), build("echo.c"), 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert launch.stdout.readline() == "[0]\n"
    launch.send_signal(number)
    assert launch.wait() == 40 + number
    assert column("instructions", "function")["on_signal"] > 0


def test_command_is_found_on_the_path():
    build("regions.c")
    record("program", "scopes", env=os.environ | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"})
    assert spent()["body"] == 35


@pytest.mark.usefixtures("each_coverage")
def test_command_sees_no_extra_descriptors_or_threads(processes):
    def descriptors_and_threads(puppet):
        puppet.ask("work", 1)
        process = Path(f"/proc/{puppet.pid}")
        return {path.name for path in process.glob("fd/*")}, len(list(process.glob("task/*")))

    program = build("puppet.c")
    assert descriptors_and_threads(Puppet(processes, program, launcher())) == descriptors_and_threads(
        Puppet(processes, program)
    )


@pytest.mark.usefixtures("each_coverage")
def test_threads_are_counted_apart(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher())
    puppet.ask("start-helper")
    threads = [puppet.ask("work", 1), puppet.ask("work-in-helper", 20), puppet.ask("work-in-new-thread", 300)]
    puppet.finish()
    assert spent("thread") == dict(zip(map(str, threads), [10, 200, 3000], strict=True))


@pytest.mark.usefixtures("each_coverage")
def test_forked_children_are_counted_apart(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher())
    puppet.ask("work", 1)
    first, second = puppet.ask("work-in-child", 20), puppet.ask("work-in-child", 300)
    puppet.ask("work", 1)
    puppet.finish()
    assert spent("process") == {str(puppet.pid): 20, str(first): 200, str(second): 3000}


@pytest.mark.usefixtures("each_coverage")
def test_signals_at_any_instruction_lose_no_count():
    rounds, signals = map(int, record(build("interrupted.c"), options=["--all-code"]).stdout.split())
    assert spent("function")["spend"] == 10 * rounds + 7 * signals
    assert column("entries", "region")["round"] == rounds


@pytest.mark.modules("annotated")
def test_dormant_code_runs_again_once_the_collector_is_killed(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher())
    puppet.ask("spin-with-calls")
    assert puppet.is_counting()
    assert puppet.is_counting("where-spinner")
    puppet.process.kill()
    puppet.process.wait()
    assert not puppet.is_counting()
    assert not puppet.is_counting("where-spinner")


@pytest.mark.modules("annotated")
def test_duration_ends_the_counting_but_not_the_command(processes):
    puppet = launch_with_duration(processes, build("puppet.c"))
    wait_until(lambda: not puppet.is_counting(), puppet.process)
    assert puppet.ask("work", 1) == puppet.pid
    puppet.finish()
    assert column("entries", "region").keys() == {"look"}


MEDDLING = {
    "emptied": 'for f in "$folder"/*; do [ ! -f "$f" ] || true >"$f"; done',
    "overwritten": 'for f in "$folder"/*; do [ ! -f "$f" ] || echo rubbish >"$f"; done',
    "page": 'for f in /proc/$PPID/fd/*; do case $(readlink "$f") in "/memfd:${DBMBPF_LAUNCH##*/}"*) '
    'truncate -s 0 "$f" && exit 1; echo rubbish | dd of="$f" conv=notrunc && exit 1; found=1;; esac; done; '
    '[ "$found" ]',
    "removed": 'rm -r "$folder"',
    "replaced": 'for f in "$folder"/*; do rm "$f"; echo rubbish >"$f"; done',
}


@pytest.mark.parametrize("how", MEDDLING)
@pytest.mark.modules("annotated")
def test_meddling_with_the_launchs_files_harms_no_process(processes, how):
    """One puppet runs meanwhile, and another starts afterwards."""
    script = (
        f'folder=${{DBMBPF_LAUNCH%/*}}; (read -r _ <go; {MEDDLING[how]}; echo $? >done) & "$0"; '
        'echo work 300 | "$0"'
    )
    os.mkfifo("go")
    os.mkfifo("done")
    puppet = Puppet(processes, build("puppet.c"), [*launcher(), "sh", "-c", script])
    puppet.ask("work", 1)
    Path("go").write_text("\n")
    assert Path("done").read_text() == "0\n"
    puppet.ask("work", 20)
    puppet.ask("work-in-child", 4000)
    puppet.finish()
    assert spent() == {"work": 43210}
    if how in ("removed", "replaced"):
        assert "overwritten or removed" in notices("loss")
    else:
        assert_whole()


@pytest.mark.modules("annotated")
def test_launch_leaves_no_file_behind():
    done = record("sh", "-c", 'echo "$DBMBPF_LAUNCH"; touch "$DBMBPF_LAUNCH.more"; "$0"', build("puppet.c"))
    assert not Path(done.stdout.strip()).parent.exists()


@pytest.mark.privileged
@pytest.mark.usefixtures("public_dbmbpf")
@pytest.mark.parametrize(
    "wrapper",
    [
        machine.as_ordinary_user(),
        [*machine.NEW_PIDS, "--net", "--ipc"],
        [*machine.NEW_PIDS, "sh", "-c", 'mount -t tmpfs none "${DBMBPF_LAUNCH%/*}"; exec "$0"'],
    ],
    ids=["other-user", "other-namespaces", "folder-hidden"],
)
@pytest.mark.modules("annotated")
def test_program_that_cannot_see_the_collector_is_counted(wrapper):
    record(*wrapper, build("puppet.c"), input="work 2\n")
    assert spent() == {"work": 20}
    assert_whole()


@pytest.mark.parametrize("other_user", [False, pytest.param(True, marks=pytest.mark.privileged)])
@pytest.mark.usefixtures("public_dbmbpf")
@pytest.mark.modules("annotated")
def test_program_that_starts_while_the_collector_is_stopped(other_user):
    prefix = " ".join(machine.as_ordinary_user()) if other_user else ""
    script = f'echo work 1 | "$0"; kill -STOP $PPID; echo work 20 | {prefix} "$0"; kill -CONT $PPID'
    record("sh", "-c", script, build("puppet.c"))
    assert spent() == {"work": 10 if other_user else 210}
    assert ("collector was stopped" in notices("loss")) == other_user


@pytest.mark.modules("annotated")
def test_programs_under_a_filter_are_reported_without_privileges(public_dbmbpf):
    script = 'echo work 1 | "$0"; for _ in 1 2 3; do echo work 20 | "$1" "$0"; done'
    programs = [build("puppet.c"), build("without_call.c", compilers=CLANG, name="filtered")]
    run(*machine.as_ordinary_user(), *launcher(dbmbpf=public_dbmbpf), "sh", "-c", script, *programs)
    assert spent() == {"work": 10}
    assert ": 3 (runs under a seccomp filter)" in notices("loss")


def test_launch_needs_no_inotify_instance():
    """Each user has only 128. A user namespace has a limit of its own."""
    script = 'echo 0 >/proc/sys/user/max_inotify_instances; exec "$@"'
    without = ["unshare", "--user", "--map-root-user", "sh", "-ec", script, "sh"]
    machine.need("user namespaces", *without, "true")
    run(*without, *launcher(), build("regions.c"), "nesting")
    assert spent() == {"outer": 663, "middle": 660, "inner": 700}


def test_earlier_recording_is_kept_as_old():
    program = build("regions.c")
    for scenario in ["nesting", "scopes", "zray"]:
        record(program, scenario, options=["-o", "kept"])
    assert spent("region", "kept").keys() == {"1", "27"}
    assert spent("region", "kept.old").keys() == {"body", "rest"}


@pytest.mark.usefixtures("each_coverage")
def test_counts_are_exact_without_privileges(public_dbmbpf):
    run(*machine.as_ordinary_user(), *launcher(dbmbpf=public_dbmbpf), build("regions.c"), "nesting")
    assert spent() == {"outer": 663, "middle": 660, "inner": 700}
    assert "counts are exact" in run(*machine.as_ordinary_user(), public_dbmbpf, "report").stdout.lower()


@pytest.mark.usefixtures("each_coverage")
def test_counts_are_exact_on_a_kernel_without_bpf():
    run(build("without_call.c", name="without_bpf"), *launcher(), build("regions.c"), "nesting")
    assert spent() == {"outer": 663, "middle": 660, "inner": 700}


@pytest.mark.privileged
@pytest.mark.usefixtures("public_dbmbpf")
@pytest.mark.usefixtures("each_coverage")
def test_under_sudo_the_command_and_the_recording_are_the_users(processes, monkeypatch):
    for name, value in {
        "SUDO_UID": machine.NOBODY,
        "SUDO_GID": machine.NOBODY,
        "SUDO_USER": "nobody",
    }.items():
        monkeypatch.setenv(name, str(value))
    puppet = Puppet(processes, build("puppet.c"), launcher())
    status = Path(f"/proc/{puppet.pid}/status").read_text()
    puppet.ask("work", 2)
    puppet.finish()
    assert re.search(r"^Uid:(.*)", status, re.M)[1].split() == [str(machine.NOBODY)] * 4
    assert Path("dbmbpf.data").stat().st_uid == machine.NOBODY
    assert spent() == {"work": 20}


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2", "-O2 -g"])
@pytest.mark.modules("annotated")
def test_gdb_walks_the_stack_from_inside_a_twin(processes, flags):
    program = build("backtrace.c", *flags.split(), "-fno-pic", "-no-pie")
    launch = processes.start(*launcher(), program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert launch.stdout.readline() == "waiting\n"
    pid = run("pgrep", "--parent", launch.pid).stdout.strip()
    trace = run(
        "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", pid, "-ex", "backtrace"
    ).stdout
    launch.stdin.close()
    assert launch.wait() == 0

    frames = re.findall(r"^#\d+ +(0x\w+) in (innermost|middle|outermost|main)\b", trace, re.M)
    assert [name for _, name in frames] == ["innermost", "middle", "outermost", "main"], trace
    load_address = 0x400000
    assert all(int(address, 16) - load_address in twin_addresses(program) for address, _ in frames), trace
    assert " innermost.dbmbpf\n" in run("nm", program).stdout
