"""Files that cannot be translated, a damaged cache, and a twin that fills up. None harms the program."""

import random
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from checker import modules
from harness.commands import GCC, PROGRAMS, build, column, compile_to, document, report, run, write
from harness.scenes import assert_whole, notices
from harness.translated import record_all

LOADING = PROGRAMS / "translated/loading.c"
SEGMENT_TYPE, SEGMENT_FLAGS, SEGMENT_FILE_SIZE = 0, 4, 32
HEADER_SECTIONS = 40


def library(*flags):
    return compile_to("odd.so", "gcc", LOADING, "-O2", "-shared", "-fPIC", "-DLIBRARY=50", *flags)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def code_header(path):
    """Where the program header of the code is."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        index = next(i for i, segment in enumerate(elf.iter_segments()) if segment["p_flags"] & 1)
        return elf["e_phoff"] + index * elf["e_phentsize"]


def scramble(path, name):
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(name)
    kept = 12 if name == ".eh_frame_hdr" else 0
    overwrite(path, section["sh_offset"] + kept, random.Random(1).randbytes(section["sh_size"] - kept))


@pytest.mark.parametrize(
    "damaged", [".eh_frame_hdr", ".eh_frame", ".symtab", ".strtab", ".shstrtab", "sections"]
)
def test_damage_that_the_loader_does_not_see_changes_no_count(damaged):
    program, odd = build(LOADING, compilers=GCC), library()
    output = record_all(program, odd).stdout
    expected = column("instructions", "module")[str(odd)]
    if damaged == "sections":
        overwrite(odd, HEADER_SECTIONS, struct.pack("Q", 1 << 60))
    else:
        scramble(odd, damaged)
    Path("cache").rename("old cache")
    assert record_all(program, odd).stdout == output
    assert column("instructions", "module")[str(odd)] == expected
    assert_whole()


@pytest.mark.parametrize("oddity", ["code past its end", "writable code", "text relocations"])
def test_odd_library_runs_untranslated_and_is_named(oddity):
    program = build(LOADING, compilers=GCC)
    relocated = write("relocated.s", '.text; .quad work; .section .note.GNU-stack, ""')
    odd = library(*[relocated, "-Wl,-z,notext"] * (oddity == "text relocations"))
    if oddity == "writable code":
        overwrite(odd, code_header(odd) + SEGMENT_FLAGS, struct.pack("I", 7))
    if oddity == "code past its end":
        size = odd.stat().st_size
        overwrite(odd, code_header(odd) + SEGMENT_FILE_SIZE, struct.pack("2Q", size - 4000, size - 4000))
    assert record_all(program, odd).stdout == run(program, odd).stdout
    assert not document("report")["recording"]["exact"]
    assert "odd.so" in notices()


@pytest.mark.parametrize("damage", ["empty", "cut short", "header", "middle", "end"])
def test_damaged_cache_is_not_used(damage):
    program = build("translated/ordinary.c", "-O2", "-static", compilers=GCC)
    output = record_all(program, status=3).stdout
    expected = modules.tally(report("function"))
    files = list(Path("cache").rglob("*.twin"))
    assert files
    for file in files:
        contents = file.read_bytes()
        if damage in ("empty", "cut short"):
            file.write_bytes(contents[: len(contents) // 2] if damage == "cut short" else b"")
        else:
            offset = {"header": 15, "middle": len(contents) // 2, "end": len(contents) - 1}[damage]
            overwrite(file, offset, bytes([contents[offset] ^ 0x80]))
    for _ in ("damaged", "written anew"):
        assert record_all(program, status=3).stdout == output
        assert modules.tally(report("function")) == expected


def dense_program(line, times):
    source = f"""
        .globl _start
        _start: lea function(%rip), %rbx
        .rept {times}; {line}; .endr
        mov $231, %eax; mov $7, %edi; syscall
        function: ret
        .section .note.GNU-stack, "" """
    return compile_to("program", "gcc", write("dense.s", source), "-static", "-nostdlib")


def test_code_that_is_nothing_but_calls_fits_into_its_twin():
    record_all(dense_program("mov %eax, %edi; call function", 20_000), status=7)
    assert sum(column("call", "module").values()) == 20_000
    assert_whole()


def test_program_goes_on_when_its_twin_is_full():
    program = dense_program("call *%rbx", 100_000)
    for _ in ("cold", "after a full twin"):
        record_all(program, status=7)
        assert not document("report")["recording"]["exact"]
        assert "no room" in notices() or "memory" in notices()
