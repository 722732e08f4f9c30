"""Every function's counts equal those of a plain clang build under the independent checker."""

import os

import pytest

from checker.counts import measure
from harness import machine
from harness.commands import CLANG, PROGRAMS, build, library_of, record, report, run, write

pytestmark = pytest.mark.modules("annotated")

BUILDS = {
    "O0-g": "-O0 -g",
    "O0-nopie": "-O0 -fno-pic -no-pie",
    "O1-pic": "-O1 -fPIC",
    "O2": "-O2",
    "O2-g-nopie": "-O2 -g -fno-pic -no-pie",
    "O2-cet": "-O2 -fcf-protection -fstack-protector-strong -fno-omit-frame-pointer",
    "O2-shared": "-O2 -fPIC -shared",
    "O3": "-O3",
    "O3-g-v3": "-O3 -g -march=x86-64-v3",
    "Os": "-Os",
}

# With csmith 2.3, these give programs that are not trivial and that end.
CSMITH_SEEDS = [1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 15, 16, 19, 23, 24, 25, 26, 27, 28]
FIRST_EXTRA_SEED = 1000
EXTRA_SEEDS = range(FIRST_EXTRA_SEED, FIRST_EXTRA_SEED + int(os.environ.get("DBMBPF_CSMITH_EXTRA", "0")))


def flags_of(build_name):
    flags = BUILDS[build_name].split()
    if "-march=x86-64-v3" in flags and not machine.has_avx2():
        pytest.skip("needs a processor with AVX2")
    return flags


def assert_exact(source, flags):
    plain = build(source, *flags, compilers=CLANG, name="plain")
    program = build(source, *flags)
    expected = run(plain, status=None)
    truth = measure([plain], library_of(plain) if "-shared" in flags else plain)
    assert truth.functions["main"]["instructions"] > 0

    assert run(program, status=expected.returncode).stdout == expected.stdout, "dormant"
    assert record(program, status=expected.returncode).stdout == expected.stdout, "counted"
    rows = report("function")
    differences = truth.differences(truth.tally(rows))
    assert not differences, "\n".join(map(str, differences))
    assert {row["exact"] for row in rows} == {"true"}


@pytest.mark.parametrize("build_name", BUILDS)
@pytest.mark.parametrize("source", sorted(path.name for path in (PROGRAMS / "exact").iterdir()))
def test_program(source, build_name):
    assert_exact(f"exact/{source}", flags_of(build_name))


def csmith_case(seed):
    """A random program, and one of the builds in turn."""
    source = write("random.c", run("csmith", "--seed", seed).stdout)
    return source, [*flags_of(list(BUILDS)[seed % len(BUILDS)]), "-w", "-I/usr/include/csmith"]


@pytest.mark.parametrize("seed", [*CSMITH_SEEDS, *EXTRA_SEEDS])
def test_random_program(seed):
    source, flags = csmith_case(seed)
    if seed in EXTRA_SEEDS:
        trial = build(source, *flags, compilers=CLANG, name="trial")
        if run("timeout", "1", trial, status=None).returncode:
            pytest.skip("this seed's program runs too long, or for ever")
    assert_exact(source, flags)
