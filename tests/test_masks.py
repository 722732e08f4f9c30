"""Gathers, scatters and masked accesses count the elements that they touch."""

from pathlib import Path

import pytest

from harness.commands import build, column, record, report, run, write
from harness.scenes import notices

pytestmark = pytest.mark.modules("annotated")

NEEDS = {"x86-64-v3": {"avx2"}, "x86-64-v4": {"avx512f", "avx512bw", "avx512dq", "avx512vl"}}


def for_level(level):
    if missing := NEEDS[level] - set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"needs a processor with {', '.join(sorted(missing))}")
    return ["-O2", f"-march={level}"]


@pytest.mark.parametrize("flags", ["", "-fPIC -shared", "-mllvm -enable-ipra -fPIC", "--dbmbpf=bbv"])
@pytest.mark.parametrize("level", NEEDS)
def test_each_kind_of_access(level, flags):
    output = record(build("masks.c", *for_level(level), *flags.split())).stdout
    expected = {name: list(map(int, numbers)) for name, *numbers in map(str.split, output.splitlines())}
    assert len(expected) == (11 if level == "x86-64-v3" else 28)
    counted = {}
    for row in report("function"):
        returns = int(row["return"])
        loads, stores, read, written = (
            int(row[name]) for name in ["loads", "stores", "read_bytes", "written_bytes"]
        )
        counted[row["function"]] = [loads - returns, stores, read - 8 * returns, written]
        assert row["exact"] == "true"
    assert {name: counted[name] for name in expected} == expected


@pytest.mark.parametrize(("level", "function"), [("x86-64-v3", "gather_all"), ("x86-64-v4", "k_scatter_all")])
def test_full_mask_needs_no_counter(level, function):
    listing = run("objdump", f"--disassemble={function}.dbmbpf", build("masks.c", *for_level(level))).stdout
    assert listing.count("%gs:") == 1


@pytest.mark.parametrize("level", NEEDS)
def test_vectorized_loop_writes_what_its_source_does(level):
    source = """__attribute__((noinline)) void keep(int *restrict to, const int *restrict from, int count) {
            for (int i = 0; i < count; i++) if (from[i] % 4 == 1) to[i] = from[i];
        }
        int to[4096], from[4096];
        int main(int count, char **words) {
            for (int i = 0; i < 4096; i++) from[i] = i;
            keep(to, from, 4096 * count);
        }"""
    program = build(write("keep.c", source), *for_level(level))
    assert any(word in run("objdump", "--disassemble=keep", program).stdout for word in ["maskmov", "{%k"])
    record(program)
    assert column("other_bytes", "function")["keep"] == 4 * 4096 + 4 * 1024


def test_mask_in_inline_assembly_is_not_called_exact():
    source = """char bytes[32];
        int main(void) { __asm__ volatile("vpmaskmovd %0, %%ymm0, %%ymm1" : : "m"(bytes) : "xmm1"); }"""
    record(build(write("assembly.c", source), *for_level("x86-64-v3")))
    assert [row["exact"] for row in report("function")] == ["false"]
    assert "main" in notices("inexact_functions")
