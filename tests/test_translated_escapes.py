"""What twins cannot follow runs natively and unharmed, and the report says so."""

import re

import pytest

from harness import machine
from harness.commands import ALL_MODULES, DRIVERS, build, column, document, record, run, spent
from harness.scenarios import LAST_UNITS, assert_counted_to_the_end, assert_escaped, play, scenario_program
from harness.scenes import assert_whole, notices, spending

CAUSES = {
    "generated_code": "in no file",
    "tight_filter": "seccomp",
    "filter_after_escape": "in no file",
    "filter_by_address": "seccomp",
    "strict_mode": "seccomp",
    "own_segment": "GS segment",
    "few_addresses": "memory",
    "low_addresses": "memory",
    "changed_code": "its own code",
    "replaced_code": "its own code",
}


@pytest.mark.parametrize("scenario", CAUSES)
def test_escape(scenario):
    play(scenario_program("escapes.c"), scenario)
    assert_escaped(CAUSES[scenario])


@pytest.mark.parametrize("scenario", ["tight_filter", "strict_mode", "own_segment"])
def test_escape_of_an_annotated_program(scenario):
    play(scenario_program("escapes.c", compilers=DRIVERS), scenario)
    assert_escaped(CAUSES[scenario])


@pytest.mark.parametrize("scenario", ["lenient_filter", "bad_filter"])
def test_filters_that_allow_counting(scenario):
    play(scenario_program("escapes.c"), scenario)
    assert_counted_to_the_end()


@pytest.mark.parametrize("call", ["memfd_create", "socket", "rt_tgsigqueueinfo", "madvise"])
def test_a_filter_that_forbids_one_of_the_dispatchers_calls(call):
    number = run("gcc", "-E", "-P", "-", input=f"#include <sys/syscall.h>\nSYS_{call}").stdout.split()[-1]
    program = scenario_program("escapes.c")
    play(program, "forbid", number, program, "generated_code")
    assert_escaped("seccomp")


def test_address_sanitizer_is_counted():
    play(scenario_program("escapes.c", "-fsanitize=address"), "nothing")
    assert_whole()


def test_thread_sanitizer_gets_its_address_space():
    program = scenario_program("children.c", "-fsanitize=thread")
    machine.need("a kernel on which ThreadSanitizer works", program, "nothing")
    play(program, "nothing")
    assert_escaped("laid out its memory")


@pytest.mark.slow
def test_valgrind_finds_room_for_its_program():
    machine.need("valgrind", "valgrind", "--version")
    play("valgrind", "--tool=none", "echo", "unharmed")
    assert_escaped("in no file")


def test_trampolines_are_passed_and_reported():
    play(scenario_program("escapes.c"), "trampoline")
    assert sum(spent().values()) == LAST_UNITS
    assert not document("report")["recording"]["exact"]
    assert re.search(r"generated trampolines.*: 10\.", notices("loss"))


@pytest.mark.parametrize("flags", ["-O2", "-O2 -shared -fPIC"])
def test_a_region_includes_the_library_code_that_it_calls(flags):
    source = spending(
        "copy.cpp",
        "#include <string>",
        "int main() { std::string text(1 << 20, 'x'), copy; DBMBPF_BEGIN(\"copy\"); copy = text;",
        'DBMBPF_END("copy"); escape(copy.data()); }',
    )
    record(build(source, *flags.split()), options=ALL_MODULES)
    assert_whole()
    written = column("written_bytes", "region")
    assert written.keys() == {"copy"}
    assert 1 << 20 <= written["copy"] < 1.1 * (1 << 20)
