"""`record -p`: counting starts and stops in a process that is already running."""

import fcntl
import os
import pty
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from harness.commands import DBMBPF, build, column, document, error_of, library_of, run, spent
from harness.live import Collector, Puppet, doubling
from harness.scenes import puppet_with

pytestmark = pytest.mark.privileged


@pytest.fixture(params=["-O2", "-O0 -fno-pic -no-pie", "-O2 -fPIC -shared"])
def any_puppet(request, processes):
    program = build("puppet.c", *request.param.split())
    return Puppet(processes, program, module=library_of(program) if "-shared" in request.param else program)


@pytest.fixture
def puppet(processes):
    return Puppet(processes, build("puppet.c"))


def test_only_work_done_while_attached_is_counted(processes, any_puppet):
    any_puppet.ask("work", 1000)
    with Collector(processes, any_puppet.pid):
        any_puppet.ask("work", 50_000)
        any_puppet.ask("spend", 7)
    any_puppet.ask("work", 1000)
    any_puppet.finish()
    assert spent() == {"work": 500_000}
    assert column("entries", "region") == {"work": 50_000}


@pytest.mark.parametrize("ending", [Collector.stop, Collector.kill], ids=["detached", "killed"])
def test_dormant_code_runs_again(processes, any_puppet, ending):
    assert not any_puppet.is_counting()
    collector = Collector(processes, any_puppet.pid)
    assert any_puppet.is_counting()
    ending(collector)
    assert not any_puppet.is_counting()

    with Collector(processes, any_puppet.pid):
        any_puppet.ask("work", 3)
    any_puppet.finish()
    assert column("entries", "region") == {"work": 3}


@pytest.mark.kernel
def test_code_outside_regions_stays_dormant(processes, puppet):
    with Collector(processes, puppet.pid):
        assert puppet.is_counting()
        assert not puppet.is_counting("where-outside")


def test_each_of_many_recordings_holds_only_its_own_work(processes, puppet):
    for entries in range(1, 9):
        with Collector(processes, puppet.pid):
            puppet.ask("work", entries)
        puppet.ask("work", 100)
        assert spent() == {"work": 10 * entries}


def test_options_of_one_recording_do_not_outlast_it(processes, puppet):
    for options, expected in [(["--all-code"], 17), (["--region", "look"], None), ([], 10)]:
        with Collector(processes, puppet.pid, *options):
            puppet.ask("work", 1)
            puppet.ask("spend", 7)
            puppet.ask("where")
        assert spent("function").get("spend") == expected


def test_program_without_markers_is_counted_whole(processes):
    puppet = Puppet(processes, build("puppet.c", "-O2", "-DUNMARKED"))
    with Collector(processes, puppet.pid):
        puppet.ask("work", 5)
        puppet.ask("spend", 7)
    assert spent("function") == {"spend": 57}


def test_threads_born_before_and_after(processes, any_puppet):
    any_puppet.ask("start-helper")
    any_puppet.ask("work-in-helper", 1000)
    with Collector(processes, any_puppet.pid):
        main = any_puppet.ask("work", 1)
        old = any_puppet.ask("work-in-helper", 20)
        new = any_puppet.ask("work-in-new-thread", 300)
    assert spent("thread") == {str(main): 10, str(old): 200, str(new): 3000}


def test_many_short_threads(processes, puppet):
    with Collector(processes, puppet.pid):
        for _ in range(300):
            puppet.ask("work-in-new-thread", 2)
    assert spent() == {"work": 6000}


def test_forked_child_does_not_add_to_its_parent(processes, puppet):
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
        child = puppet.ask("work-in-child", 50)
        puppet.ask("work", 1)
    assert spent("process") == {str(puppet.pid): 20, str(child): 500}


def test_attach_inside_a_long_region(processes, any_puppet):
    any_puppet.ask("enter")
    any_puppet.ask("spend", 1000)
    with Collector(processes, any_puppet.pid):
        any_puppet.ask("spend", 70)
        any_puppet.ask("work", 3)
        any_puppet.ask("leave")
        any_puppet.ask("spend", 1000)
    assert spent() == {"long": 100, "work": 30}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fPIC -shared"])
def test_signals_within_dormant_markers_leave_the_right_regions_open(processes, flags):
    puppet = Puppet(processes, puppet_with("signal_storm.c", *flags.split()))
    puppet.ask("enter")
    puppet.ask("storm", 2000)
    with Collector(processes, puppet.pid):
        puppet.ask("spend", 70)
        puppet.ask("leave")
        puppet.ask("spend", 5)
        puppet.ask("leave")
        puppet.ask("spend", 1000)
    assert spent() == {"long": 75, "storm": 70}


def test_detach_inside_a_long_region(processes, any_puppet):
    with Collector(processes, any_puppet.pid):
        any_puppet.ask("enter")
        any_puppet.ask("spend", 70)
    assert not any_puppet.is_counting()
    any_puppet.ask("leave")
    any_puppet.finish()
    assert spent() == {"long": 70}


@pytest.mark.parametrize("ending", [Collector.stop, Collector.kill], ids=["detached", "killed"])
@pytest.mark.parametrize("loop", ["spin-with-calls", "spin-without-calls", "spin-in-inner-loop"])
def test_endless_loop_crosses_over_and_back(processes, any_puppet, loop, ending):
    any_puppet.ask(loop)
    assert not any_puppet.is_counting("where-spinner")
    collector = Collector(processes, any_puppet.pid)
    assert any_puppet.is_counting("where-spinner")
    ending(collector)
    assert not any_puppet.is_counting("where-spinner")


def test_endless_loop_is_counted_while_attached(processes, puppet):
    puppet.ask("spin-with-calls")
    puppet.ask("where-spinner")
    before = puppet.ask("spinner-rounds")
    with Collector(processes, puppet.pid):
        puppet.ask("where-spinner")
        first = puppet.ask("spinner-rounds")
        puppet.ask("where-spinner")
        last = puppet.ask("spinner-rounds")
    after = puppet.ask("spinner-rounds")
    assert 10 * (last - first - 1) <= spent()["spin"] <= 10 * (after - before + 1)


@pytest.mark.slow
def test_results_do_not_change_under_repeated_attaching(processes):
    churn = processes.start(build("churn.c"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert churn.stdout.readline() == "running\n"
    for ending in [Collector.stop, Collector.kill] * 8 + [Collector.stop]:
        ending(Collector(processes, churn.pid))
    churn.stdin.close()
    assert churn.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_recording_and_spares_the_process(processes, puppet, number):
    collector = Collector(processes, puppet.pid)
    puppet.ask("work", 4)
    collector.stop(number)
    puppet.finish()
    assert spent() == {"work": 40}


def test_duration_ends_the_recording(puppet):
    puppet.ask("spin-with-calls")
    for seconds in doubling(0.2):
        run(DBMBPF, "record", "-p", puppet.pid, "-d", seconds, "-o", "named.data")
        facts = document("report", "named.data")["recording"]
        assert facts["ending"] == "the time was up"
        assert facts["duration_ns"] >= seconds * 1e9
        if "spin" in spent("region", "named.data"):
            break
    assert not Path("dbmbpf.data").exists()


@pytest.mark.parametrize("killed", [False, True], ids=["exits", "killed"])
def test_end_of_the_process_ends_the_recording(processes, puppet, killed):
    collector = Collector(processes, puppet.pid)
    puppet.ask("work", 4)
    if killed:
        puppet.process.kill()
    else:
        puppet.finish()
    assert collector.process.wait() == 0
    assert spent() == {"work": 40}


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def test_status_line_on_a_terminal_and_ctrl_c(processes, puppet):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs) as stream:
        collector = Collector(processes, puppet.pid, stdin=stream, stderr=stream, preexec_fn=take_terminal)
        puppet.ask("work", 4)
        shown = b""
        while shown.replace(b"\r\n", b"").count(b"\r") < 2:  # redrawn in place
            shown += terminal.read(4096)
        terminal.write(b"\x03")
        assert collector.process.wait() == 0
    assert spent() == {"work": 40}


def test_no_status_line_without_a_terminal(puppet):
    command = [DBMBPF, "record", "-p", str(puppet.pid), "-d", "1.2"]
    shown = subprocess.run(command, capture_output=True, check=True)
    assert shown.stdout == b""
    assert b"\r" not in shown.stderr
    assert b"\x1b" not in shown.stderr


def test_second_collector_is_refused_and_the_first_undisturbed(processes, puppet):
    with Collector(processes, puppet.pid):
        puppet.ask("work", 1)
        assert "already" in error_of(DBMBPF, "record", "-p", puppet.pid, "-o", "second.data", "-d", "1")
        puppet.ask("work", 2)
    assert spent() == {"work": 30}
