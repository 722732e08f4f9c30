"""Random programs and random instructions behave in their twins as natively, and are counted exactly."""

import os
from pathlib import Path

import pytest

from checker import modules
from harness.commands import CLANG, GCC, PROGRAMS, build, compile_to, report, run, write
from harness.random_code import random_code
from harness.scenes import assert_whole
from harness.translated import assert_exact, record_all

FIRST_EXTRA_SEED = 1000
EXTRA_SEEDS = range(FIRST_EXTRA_SEED, FIRST_EXTRA_SEED + int(os.environ.get("DBMBPF_RANDOM_EXTRA", "0")))
# With csmith 2.3, these give programs that end within some thousand instructions.
CSMITH_SEEDS = [1, 2, 3]
SIGNALS = 5000
BOUNDS = ["random_round", "random_end"]


def random_instructions(seed):
    source = write("random.s", random_code(seed))
    driver = PROGRAMS / "translated/random_driver.c"
    return compile_to("program", "gcc", source, driver, "-O1", "-static", "-Wl,--eh-frame-hdr")


def counts_of_random_code(program):
    symbols = [line.split() for line in run("nm", program).stdout.splitlines()]
    start, end = (next(int(words[0], 16) for words in symbols if words[-1] == name) for name in BOUNDS)
    rows = report("function")
    return modules.tally(
        row for row in rows if Path(row["module"]) == program and start <= int(row["address"], 16) < end
    )


@pytest.mark.parametrize("seed", [*range(4), *EXTRA_SEEDS])
def test_instructions_are_counted(seed):
    assert_exact(random_instructions(seed), "4")


@pytest.mark.parametrize("seed", [*range(10, 22), *EXTRA_SEEDS])
def test_timer_signals_change_neither_registers_nor_flags_nor_counts(seed):
    program = random_instructions(seed)
    output = record_all(program, 100, SIGNALS).stdout
    assert_whole()
    interrupted = counts_of_random_code(program)
    rounds = output.split()[0]

    assert run(program, rounds).stdout == output
    assert record_all(program, rounds).stdout == output
    differences = modules.differences(counts_of_random_code(program), interrupted)
    assert interrupted
    assert not differences, "\n".join(map(str, differences))


@pytest.mark.parametrize("seed", [*CSMITH_SEEDS, *EXTRA_SEEDS])
def test_csmith_program(seed):
    source = write("random.c", run("csmith", "--seed", seed).stdout)
    flags = [f"-O{'s23'[seed % 3]}", "-static", "-w", "-I/usr/include/csmith"]
    program = build(source, *flags, compilers=[GCC, CLANG][seed % 2])
    if seed in EXTRA_SEEDS:
        if run("timeout", "1", program, status=None).returncode:
            pytest.skip("this seed's program runs too long, or for ever")
        assert record_all(program).stdout == run(program).stdout
        if sum(int(row["instructions"]) for row in report("module")) > 200_000:
            pytest.skip("its output is right, but it is too long for single steps")
    assert_exact(program)
