"""Whatever a caller keeps in registers across a call survives gates, checks, markers and counters."""

import pytest

from checker.counts import measure
from harness.commands import CLANG, DRIVERS, PROGRAMS, ROOT, build, column, library_of, record, report, run

pytestmark = pytest.mark.modules("annotated")

IPRA = "-mllvm -enable-ipra"
CONVENTIONS = [
    "preserve_most",
    "preserve_all",
    "no_caller_saved_registers",
    "regcall",
    "ms_abi",
    "swiftcall",
    "cold",
]
BUILDS = [
    IPRA,
    f"{IPRA} -fPIC -shared -fvisibility=protected",
    "-flto -fuse-ld=lld-15 -Wl,-mllvm,-enable-ipra",
    "-fstack-clash-protection",
    *(f"-DCONVENTION=__attribute__(({name}))" for name in CONVENTIONS),
    "-DCONVENTION=__attribute__((preserve_all)) -fPIC -shared -fvisibility=protected",
]


def build_both(flags):
    flags = ["-O2", *flags.split()]
    markers = [f"-I{ROOT}/include", "-include", PROGRAMS / "marker_lines.h"]
    return build("conventions.c", *flags, *markers, compilers=CLANG, name="plain"), build(
        "conventions.c", *flags
    )


@pytest.mark.parametrize("flags", BUILDS)
def test_results_and_counts_are_those_of_a_plain_build(flags):
    plain, program = build_both(flags)
    expected = run(plain).stdout
    assert run(program).stdout == expected
    assert record(program, options=["--all-code"]).stdout == expected
    truth = measure([plain], library_of(plain) if "-shared" in flags else plain)
    assert not truth.differences(truth.tally(report("function")))
    assert column("entries", "region")["marked"] == 5


@pytest.mark.parametrize("option", ["--dbmbpf=bbv", "--dbmbpf=notes"])
def test_other_builds_keep_registers_too(option):
    expected = run(build_both(IPRA)[0]).stdout
    program = build("conventions.c", "-O2", *IPRA.split(), option)
    assert run(program).stdout == expected
    if option == "--dbmbpf=bbv":
        assert record(program, options=["--interval", 100]).stdout == expected


def test_call_through_a_retpoline_may_not_return():
    plain, program = build_both("-mretpoline")
    assert record(program, options=["--all-code"]).stdout == run(plain).stdout
    calls_in_a_round, thunk = 4, 1
    assert column("call", "function")["main"] == 5 * calls_in_a_round + thunk
    assert "main" not in column("return", "function")


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fPIC"])
def test_static_chain(flags):
    run(DRIVERS[".c"], *flags.split(), PROGRAMS / "static_chain.ll", "-o", "program")
    run("./program", status=42)
    record("./program", status=42)
