"""Valid programs of unusual kinds run as they did, and are counted or said not to be."""

import re
import signal
import subprocess

import pytest

from harness.commands import DRIVERS, PROGRAMS, build, column, library_of, record, run, spent, write
from harness.live import Collector, twin_addresses
from harness.scenes import notices

pytestmark = pytest.mark.modules("annotated")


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


def test_marker_spares_registers_saved_below_the_stack_pointer():
    program = build("saved_vectors.c")
    run(program)
    record(program)


def twin_listing(program, flags, function):
    module = library_of(program) if "-shared" in flags else program
    return run("objdump", f"--disassemble={function}.dbmbpf", "--no-show-raw-insn", module).stdout


@pytest.mark.parametrize(
    "flags", ["-O2", "-O2 -fno-pic -no-pie", "-O2 -fPIC -shared -fdata-sections -Wl,--gc-sections"]
)
def test_twin_has_its_own_labels_and_the_program_never_sees_them(flags):
    program = build("labels.c", *flags.split())
    translation = re.compile(r"add +-0x8\((%\w+)\),\1\n.*jmp +\*\1")
    assert re.search(r"jmp +\*", twin_listing(program, flags, "only_jumps"))
    assert not translation.search(twin_listing(program, flags, "only_jumps"))
    assert translation.search(twin_listing(program, flags, "keeps_labels"))
    assert record(program).stdout == run(program).stdout == "12 12\n"
    assert spent() == {"(all)": 2 * (3 * 1 + 2 * 10)}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fPIC -shared"])
def test_short_loop_with_a_base_register_crosses_over_and_back(flags):
    program = build("short_loop.c", *flags.split())
    assert re.search(r"incq +%gs:\w*\(%r(?!ip)", twin_listing(program, flags, "spin"))
    twins = twin_addresses(library_of(program) if "-shared" in flags else program)
    output = record(program, twins.start, twins.stop, options=["--mode", "sampled", "--overhead", 50]).stdout
    rounds, stores = map(int, output.split())
    assert stores == rounds // 8 * 4 + max(rounds % 8 - 4, 0)
    # Each round loads once, and half of them store. Scaling the samples keeps that ratio.
    assert column("stores", "function")["spin"] == pytest.approx(
        column("loads", "function")["spin"] / 2, rel=0.01
    )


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
