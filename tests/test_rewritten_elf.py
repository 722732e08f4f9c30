"""Packaging tools rewrite a linked file. It must still run, and be counted wherever its notes are left."""

import pytest
from elftools.elf.elffile import ELFFile

from harness.commands import DBMBPF, document, error_of, record, run, spent
from harness.scenes import assert_whole, notices, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

LONG_PATH = "/nowhere" * 700  # longer than a page, so that the headers outgrow their segment
LOADER = "/lib64/ld-linux-x86-64.so.2"
RPATH = f"-Wl,-rpath,{LONG_PATH[:80]}"
NOTE_SECTIONS = [".note.dbmbpf", ".note.dbmbpf.module"]


def patch_repeatedly(path):
    is_library = path.suffix == ".so"
    run("patchelf", "--set-rpath", "$ORIGIN" + LONG_PATH[:200], path)
    run(
        "patchelf",
        *(["--set-soname", "a" * 99] if is_library else ["--set-interpreter", f"/.{LOADER}"]),
        path,
    )
    run("patchelf", "--add-needed", "libm.so.6", path)
    run("patchelf", "--replace-needed", "libm.so.6", "libresolv.so.2", path)
    run("patchelf", "--set-rpath", LONG_PATH, path)


def drop_section_headers(path):
    """As sstrip does."""
    with path.open("r+b") as file:
        end = max(segment["p_offset"] + segment["p_filesz"] for segment in ELFFile(file).iter_segments())
        for offset, size in [(0x28, 8), (0x3C, 4)]:  # e_shoff; e_shnum and e_shstrndx
            file.seek(offset)
            file.write(bytes(size))
        file.truncate(end)


def tool(*command):
    return lambda path: run(*command, path)


def in_turn(*steps):
    return lambda path: [step(path) for step in steps]


set_rpath = tool("patchelf", "--set-rpath", LONG_PATH[:200])
REWRITES = {
    "patchelf": set_rpath,
    "patchelf-repeatedly": patch_repeatedly,
    "strip-patchelf-sstrip": in_turn(tool("strip"), set_rpath, drop_section_headers),
    "chrpath": tool("chrpath", "--replace", "$ORIGIN"),
    "eu-strip": tool("eu-strip", "--remove-comment"),
    "objcopy": tool("objcopy", "-R", ".note.gnu.build-id", "-R", ".note.ABI-tag"),
    "llvm-objcopy": tool("llvm-objcopy-15", "-R", ".note.gnu.build-id", "-R", ".note.ABI-tag"),
    "llvm-sstrip": tool("llvm-objcopy-15", "--strip-sections"),
}


def use_both(recorded, program, library, **options):
    with recorded(program, before=[("load", library)], **options) as puppet:
        puppet.ask("work", 1)
        puppet.ask("call", 7)


def assert_both_are_counted(recorded, program, library):
    run(program, input=f"load {library}\ncall 1\nunload 0\n")
    use_both(recorded, program, library)
    assert (spent()["work"], spent()["inner"]) == (10, 7)
    assert_whole()


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("shape", ["-pie", "-no-pie"])
def test_rewritten_files_are_counted(recorded, shape, rewrite):
    files = puppet_with("loader.c", shape, RPATH), plugin("inner", RPATH)
    for path in files:
        REWRITES[rewrite](path)
    assert_both_are_counted(recorded, *files)


@pytest.mark.parametrize("shape", ["-pie", "-no-pie"])
@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_patchelf_after_other_linkers(recorded, linker, shape):
    files = puppet_with("loader.c", shape, f"-fuse-ld={linker}"), plugin("inner", f"-fuse-ld={linker}")
    for path in files:
        patch_repeatedly(path)
    assert_both_are_counted(recorded, *files)


def test_recordings_from_before_and_after_patchelf_merge():
    program = puppet_with("loader.c")
    record(program, options=["-o", "before.data"], input="work 1\n")
    patch_repeatedly(program)
    record(program, options=["-o", "after.data"], input="work 20\n")
    run(DBMBPF, "merge", "before.data", "after.data", "-o", "dbmbpf.data")
    assert spent() == {"work": 210}


@pytest.mark.parametrize("sections", [NOTE_SECTIONS, NOTE_SECTIONS[:1], NOTE_SECTIONS[1:]], ids="+".join)
@pytest.mark.parametrize("objcopy", ["objcopy", "llvm-objcopy-15"])
@pytest.mark.parametrize("bare", ["program", "inner.so"])
def test_file_without_notes_costs_only_its_own_rows(recorded, bare, objcopy, sections):
    program, library = puppet_with("loader.c"), plugin("inner")
    run(objcopy, *(f"--remove-section={section}" for section in sections), bare)
    run(program, input=f"load {library}\ncall 1\nwork-in-new-thread 1\nunload 0\n")
    use_both(recorded, program, library)
    assert (spent().get("work"), spent().get("inner")) == ((None, 7) if bare == "program" else (10, None))
    assert not document("report")["recording"]["counted_exactly"]
    assert notices("loss")


@pytest.mark.parametrize("section", NOTE_SECTIONS)
def test_any_flipped_bit_in_the_notes_is_noticed(section):
    program = puppet_with("loader.c")
    whole = program.read_bytes()
    with program.open("rb") as file:
        header = ELFFile(file).get_section_by_name(section).header
    for offset in range(header.sh_offset, header.sh_offset + header.sh_size - 4, header.sh_size // 20):
        program.write_bytes(whole[:offset] + bytes([whole[offset] ^ 4]) + whole[offset + 1 :])
        assert "program" in error_of(DBMBPF, "inspect", program)
