"""With --modules all, each function of each module has the counts that single steps find."""

import shutil
from pathlib import Path

import pytest

from checker import modules
from checker.counts import COLUMNS
from harness import machine
from harness.commands import CLANG, GCC, PROGRAMS, build, column, compile_to, report, run
from harness.translated import assert_exact, record_all

MUSL = {".c": "musl-gcc"}
# glibc's loader alone takes 90,000 steps, so most builds are static.
BUILDS = {
    "gcc-pie": (GCC, "-O2"),
    "gcc-O0-static": (GCC, "-O0 -static"),
    "gcc-static-pie-cet": (GCC, "-O3 -static-pie -fcf-protection -fstack-protector-all"),
    "gcc-retpolines": (GCC, "-O2 -static -mindirect-branch=thunk-inline -mfunction-return=thunk"),
    "clang-nopie-stripped": (CLANG, "-O2 -fno-pic -no-pie -s"),
    "clang-static-stripped": (CLANG, "-Os -static -s -fno-asynchronous-unwind-tables -mretpoline"),
    "musl": (MUSL, "-O2"),
    "musl-static-stripped": (MUSL, "-O2 -static -s"),
}


def odd_code(*flags):
    return compile_to("program", "gcc", PROGRAMS / "translated/odd_code.S", "-nostdlib", *flags)


@pytest.mark.parametrize("build_name", BUILDS)
def test_compiled_program(build_name):
    compilers, flags = BUILDS[build_name]
    machine.need("its compiler", compilers[".c"], "--version")
    functions = assert_exact(build("translated/ordinary.c", *flags.split(), compilers=compilers))
    if build_name == "gcc-pie":
        names = {Path(path).name for path, _ in functions}
        assert names >= {"program", "libc.so.6", "ld-linux-x86-64.so.2", modules.VDSO}


def test_exceptions():
    assert_exact(build("translated/throwing.cpp", "-O2", "-static-pie", compilers=GCC))


def test_libraries_that_take_each_others_addresses():
    source = PROGRAMS / "translated/loading.c"
    first, second = (
        compile_to(
            f"{number}.so", "gcc", source, f"-O{number % 3}", "-shared", "-fPIC", f"-DLIBRARY={number}"
        )
        for number in (5, 9)
    )
    functions = assert_exact(build(source, compilers=GCC), first, second, first)
    assert {str(first), str(second)} <= {path for path, _ in functions}


@pytest.mark.parametrize("flags", ["-static", "-static -s", "-static -mavx -Wl,-z,noseparate-code"])
def test_hand_written_code(flags):
    if "-mavx" in flags and not machine.has_avx2():
        pytest.skip("needs a processor with AVX")
    program = odd_code(*flags.split())
    run(program)
    assert_exact(program)


def test_faults():
    assert_exact(build("translated/faulting.c", "-O2", "-static", "-mno-red-zone", compilers=GCC))


def test_signal_handlers():
    assert_exact(build("exact/signals.c", "-O2", "-static", compilers=GCC))


def test_masks():
    if not machine.has_avx2():
        pytest.skip("needs a processor with AVX2")
    assert_exact(build("masks.c", "-O2", "-static", "-march=native", compilers=CLANG))


def test_cache_that_another_path_through_the_program_filled():
    """Functions are then entered at places that their twins were not made for."""
    machine.need("gzip", "gzip", "--version")
    gzip = shutil.which("gzip")
    record_all(gzip, "--help")
    record_all(gzip, "--no-such-option", status=1)
    assert_exact(gzip, "--version")


def own_counts(program, names):
    rows = [row for row in report("function") if Path(row["module"]).stem == program.stem]
    return {row["function"]: [row[name] for name in COLUMNS] for row in rows if row["function"] in names}


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fPIC -shared", "-O3 -fno-pic -no-pie -fcf-protection"])
@pytest.mark.parametrize(
    "source", ["callbacks.c", "computed_goto.c", "exceptions.cpp", "jump_tables.c", "longjmp.c", "rep.c"]
)
def test_annotated_program_has_the_counts_of_its_plain_build(source, flags):
    plain = build(f"exact/{source}", *flags.split(), compilers=CLANG, name="plain")
    program = build(f"exact/{source}", *flags.split())
    output = record_all(plain).stdout
    names = {row["function"] for row in report("function") if Path(row["module"]).stem == "plain"}
    # The linker makes the stubs, and dbmbpf's runtime has some of its own.
    names = {name for name in names if not name.startswith(("plain", ".plt"))}
    expected = own_counts(plain, names)
    assert "main" in expected

    assert record_all(program).stdout == output
    assert own_counts(program, names) == expected


def test_copied_byte_is_counted_once():
    record_all(build("copies.c"))
    assert not column("copy_read_bytes", "module")
    assert not column("copy_written_bytes", "module")
