"""Descendants that outlive a launched command, with privileges and without."""

import os
import signal
import subprocess

import pytest

from harness import machine
from harness.commands import ANNOTATED, build, document, launcher, spent
from harness.live import doubling
from harness.scenes import assert_whole, column_so_far, notices

pytestmark = pytest.mark.usefixtures("each_coverage")

LONG = "1000"
# A shell gives a job in the background /dev/null, unless its input comes from another descriptor.
LATE_START = 'exec 3<&0; echo work 1 | "$0" >/dev/null; (read -r _ <&3; echo work 20 | "$0") &'


@pytest.fixture(params=["user", pytest.param("root", marks=pytest.mark.privileged)])
def launch(request, processes, public_dbmbpf):
    def start(*arguments):
        prefix = machine.as_ordinary_user() if request.param == "user" else []
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        end = arguments.index("--")
        words = launcher(*arguments[:end], dbmbpf=public_dbmbpf)
        return processes.start(*prefix, *words, *arguments[end + 1 :], **pipes)

    return start


def await_following(collector):
    assert "recording its descendants" in collector.stderr.readline()


def test_daemon_is_followed_to_its_end(launch):
    program = build("daemon.c")
    collector = launch("-d", LONG, "--", program, 7)
    await_following(collector)
    collector.stdin.close()
    assert collector.wait() == 7
    assert spent() == {"work": 321}
    assert_whole()
    assert collector.stdout.read().split()[-1] != str(collector.pid), (
        "it has another parent than without dbmbpf"
    )


def test_program_that_a_plain_descendant_starts_later_is_followed(launch):
    collector = launch("-d", LONG, "--", "sh", "-c", LATE_START, build("puppet.c"))
    await_following(collector)
    collector.stdin.close()
    assert collector.wait() == 0
    assert spent() == {"work": 210}
    assert_whole()


def test_child_that_is_stopped_as_it_is_forked_is_followed(launch):
    """On one processor, the command most often stops it before it has announced itself."""
    script = 'exec 3<&0; echo work 1 | "$0" >/dev/null; (read -r _ <&3) & kill -STOP $!; echo $!'
    processor = min(os.sched_getaffinity(0))
    collector = launch("-d", LONG, "--", "taskset", "-c", processor, "sh", "-c", script, build("puppet.c"))
    child = int(collector.stdout.readline())
    try:
        await_following(collector)
    finally:
        os.kill(child, signal.SIGCONT)
    collector.stdin.close()
    assert collector.wait() == 0
    assert_whole()


def test_time_is_up_and_the_daemon_lives_on(launch):
    for seconds in doubling(0.5):
        collector = launch("-d", seconds, "--", build("daemon.c"))
        status = collector.wait()
        if column_so_far("entries") == {"work": 2} and spent() == {"work": 21}:
            break
        collector.communicate()  # the time was up before the daemon had done its work
    assert status == 0
    assert document("report")["recording"]["duration_ns"] >= seconds * 1e9
    collector.stdin.close()
    assert len(collector.stdout.read().split()) == 2


def test_interrupt_ends_the_recording_and_spares_the_daemon(launch):
    collector = launch("-d", LONG, "--", build("daemon.c"))
    collector.stdout.readline()
    await_following(collector)
    collector.send_signal(signal.SIGINT)
    assert collector.wait() == 0
    assert spent() == {"work": 21}
    collector.stdin.close()
    assert collector.stdout.readline()


def test_command_that_is_interrupted_ends_the_recording(launch):
    collector = launch("-d", LONG, "--", "sh", "-c", '"$0"; exec sleep 1000', build("daemon.c"))
    collector.stdout.readline()
    collector.terminate()
    assert collector.wait() == 128 + signal.SIGTERM
    assert not document("report")["recording"]["counted_exactly"]


def test_without_a_time_the_daemon_makes_the_counts_inexact(launch):
    collector = launch("--", "sh", "-c", '"$0" | head -n 1', build("daemon.c"))
    assert collector.wait() == 0
    assert spent() == {"work": 21}
    assert not document("report")["recording"]["counted_exactly"]
    assert "still running when the command ended" in notices("loss")
    collector.stdin.close()
    assert "give -d" in collector.stderr.read()


def test_without_a_time_a_plain_descendant_is_only_mentioned(launch):
    collector = launch(*ANNOTATED, "--", "sh", "-c", LATE_START, build("puppet.c"))
    assert collector.wait() == 0
    assert spent() == {"work": 10}
    assert_whole()
    assert "without annotated code" in notices("loss")


def test_no_descendant_means_no_wait(launch):
    assert launch("-d", LONG, "--", build("regions.c"), "nesting").wait() == 0
    assert not notices("loss")
