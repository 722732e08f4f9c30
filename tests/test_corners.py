"""Valid programs of unusual kinds run as they did, and are counted or said not to be."""

import signal
import subprocess

import pytest

from harness.commands import DRIVERS, PROGRAMS, build, record, run, spent, write
from harness.live import Collector, twin_addresses
from harness.scenes import notices


def test_marker_in_a_handler_on_a_higher_stack():
    program = build("high_signal_stack.c")
    run(program)
    record(program)


def test_region_ends_where_its_coroutine_suspends():
    built = run(DRIVERS[".cpp"], "-std=c++20", "-O2", PROGRAMS / "coroutine.cpp", "-o", "program")
    assert "first suspends" in built.stderr
    run("./program")
    record("./program")
    assert spent() == {"top": 7}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fno-plt"])
def test_call_through_a_pointer_is_not_taken_for_setjmp(flags):
    record(build("beside_setjmp.c", *flags.split()))
    assert spent() == {"handle": 11}


def test_hardened_loads_are_left_uncounted():
    record(build("scale.c", "-O2", "-mspeculative-load-hardening"))
    assert notices("uncountable_functions")


def test_library_without_start_files():
    source = write("library.c", "int answer(void) { return 42; }\n")
    run(DRIVERS[".c"], "-shared", "-fPIC", "-nostartfiles", source, "-o", "library.so")
    run("/usr/bin/python3", "-c", "import ctypes; assert ctypes.CDLL('./library.so').answer() == 42")


@pytest.mark.privileged
def test_endless_inner_loop_crosses_over_and_back(processes):
    program = build("reloading.c")
    service = processes.start(program, stdout=subprocess.PIPE)
    assert service.stdout.readline() == "loaded\n"

    def is_counting():
        service.send_signal(signal.SIGUSR1)
        return int(service.stdout.readline()) in twin_addresses(program)

    assert not is_counting()
    with Collector(processes, service.pid):
        assert is_counting()
    assert not is_counting()
