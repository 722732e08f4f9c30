"""Which file, line and module work is charged to."""

import contextlib
from pathlib import Path

import pytest

from harness.commands import DBMBPF, DRIVERS, column, document, record, report, run, spent, write
from harness.recordings import alter
from harness.scenes import spending

pytestmark = pytest.mark.modules("annotated")

CC = DRIVERS[".c"]
COPIES = """#include <string.h>
char from[9000], to[9000];
static inline __attribute__((always_inline, artificial)) void clear(int size) { memset(to, 0, size); }
static inline __attribute__((always_inline)) void own(int size) { memmove(to, to + 1, size); }
int main(int one, char **words) {
    memcpy(to, from, one * 1000); __asm__ volatile("" ::: "memory");
    memcpy(from, to, one * 20); __asm__ volatile("" ::: "memory");
    clear(one * 300); __asm__ volatile("" ::: "memory");
    own(one * 4000);
}
"""


def copied(source):
    """The bytes that copies wrote, by line. All must be in that file."""
    record("./program")
    found = column("copy_written_bytes", "line")
    return {int(line.removeprefix(f"{Path(source).resolve()}:")): size for line, size in found.items()}


def build_copies(*flags):
    write("copies.c", COPIES)
    run(CC, "-O2", "-g", "-D_FORTIFY_SOURCE=2", *flags, "copies.c", "-o", "program")


def assert_copies_are_on_their_lines():
    assert copied("copies.c") == {6: 1000, 7: 20, 8: 300, 4: 4000}


@pytest.mark.parametrize("flag", ["-gdwarf-5", "-gdwarf-4", "-gz", "-flto"])
def test_wrappers_are_charged_to_the_lines_that_use_them(flag):
    build_copies(flag)
    assert_copies_are_on_their_lines()


def test_split_dwarf_keeps_the_inline_chains():
    """Only the .dwo file says that `clear` is artificial."""
    build_copies("-gsplit-dwarf")
    assert copied("copies.c") == {6: 1000, 7: 20, 3: 300, 4: 4000}


@pytest.mark.parametrize("apart", [False, True], ids=["inside", "apart"])
@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_sections(method, apart):
    build_copies()
    run("objcopy", f"--compress-debug-sections={method}", "program")
    if apart:
        run("objcopy", "--only-keep-debug", f"--compress-debug-sections={method}", "program", "program.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
    assert_copies_are_on_their_lines()


@pytest.mark.parametrize("apart", [False, True], ids=["inside", "apart"])
@pytest.mark.parametrize("link", ["absolute", "relative"])
def test_what_dwz_moved_to_a_shared_file(link, apart):
    """That is the folder of the build, and the functions that were inlined."""
    build_copies("-gdwarf-4")
    Path("common").mkdir()
    shared = Path("common/shared.debug")
    run("cp", "program", "sibling")
    run("dwz", "-m", shared.resolve() if link == "absolute" else shared, "program", "sibling")
    if apart:
        run("objcopy", "--only-keep-debug", "program", "program.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
    assert_copies_are_on_their_lines()


def test_the_standard_library_is_charged_to_its_user_and_callbacks_to_themselves():
    source = """#include <algorithm>
        char from[9000], to[9000];
        int main(int one, char **) {
            std::copy(from, from + one * 700, to); __asm__ volatile("" ::: "memory");
            std::for_each(from, from + 1, [=](char) {
                std::fill_n(to, one * 50, 1);
            });
        }"""
    run(DRIVERS[".cpp"], "-O2", "-g", write("main.cpp", source), "-o", "program")
    assert copied("main.cpp") == {4: 700, 6: 50}


def test_openmp_bodies_keep_their_lines():
    source = """char to[9000];
        int main(int one, char **words) {
        #pragma omp parallel num_threads(1)
            {
                __builtin_memset(to, 1, one * 70);
        #pragma omp task
                __builtin_memset(to, 2, one * 900);
            }
        }"""
    run(CC, "-O2", "-g", "-fopenmp", write("main.c", source), "-o", "program")
    assert copied("main.c") == {5: 70, 7: 900}


def test_code_without_a_line_goes_to_its_caller_or_its_function():
    """The two stores of each function become one, which has line 0."""
    source = """long cell;
        void left(void);
        void right(void);
        static inline __attribute__((always_inline)) void inner(long n) {
            if (n & 1) { left(); cell = n; }
            else { right(); cell = n; }
        }
        __attribute__((noinline)) void outer(long n) {
            if (n & 1) { left(); cell = n; }
            else { right(); cell = n; }
        }
        int main(int one, char **words) {
            outer(one);
            inner(one);
        }"""
    other = write("other.c", "void left(void) {} void right(void) {}")
    run(CC, "-O2", "-g", write("main.c", source), other, "-o", "program")
    record("./program")
    stores = {line.rsplit("/", 1)[1]: count for line, count in column("global_stores", "line").items()}
    assert stores == {"main.c:8": 1, "main.c:14": 1}
    assert not [row for row in report("line") if row["line"].endswith(":0")]


def build_tree(root, units, *flags):
    """Each folder has a util.h and a part.c of its own, and all use ../common.h."""
    Path(root).mkdir()
    with contextlib.chdir(root):
        loop = "static inline __attribute__((always_inline)) void {}(long n) {{ while (n--) hook(); }}\n"
        write("common.h", "extern void (*volatile hook)(void);\n" + loop.format("common"))
        for folder, count in units.items():
            Path(folder).mkdir()
            write(f"{folder}/util.h", loop.format("util"))
            body = "__attribute__((noinline)) static void step(long n) { common(1); util(n); }\n"
            body += f"void {folder}(long one) {{ step(one * {count}); }}\n"
            write(f"{folder}/part.c", f'#include "../common.h"\n#include "util.h"\n{body}')
            run(CC, "-O1", "-g", *flags, "-c", "part.c", cwd=folder)
        calls = "".join(f"void {folder}(long); {folder}(one);" for folder in units)
        main = "void idle(void) {} void (*volatile hook)(void) = idle;\n"
        write("main.c", f"{main}int main(int one, char **words) {{ {calls} }}")
        run(CC, "-O1", "main.c", *Path().glob("*/part.o"), "-o", "program")
    record(f"{root}/program", options=("-o", f"{root}.data"))


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_files_are_told_apart_by_their_full_paths(version):
    build_tree("tree", {"net": 30, "disk": 500}, version)
    tree = Path("tree").resolve()
    assert spent("line", "tree.data") == {
        f"{tree}/net/util.h:1": 30,
        f"{tree}/disk/util.h:1": 500,
        f"{tree}/common.h:2": 2,
    }
    table = run(DBMBPF, "report", "tree.data", "--by", "line").stdout
    assert {"net/util.h:1", "disk/util.h:1", "common.h:2"} <= set(table.split())
    assert '"net/util.h"' in run(DBMBPF, "report", "tree.data", "--format", "html").stdout


def test_diff_pairs_files_of_one_name_across_folders():
    build_tree("old", {"net": 30, "disk": 500})
    build_tree("new", {"net": 60, "disk": 400})

    def changes(key, by):
        rows = document("diff", "old.data", "new.data", "--by", by, "--metrics", "indirect_call")["rows"]
        return {row[key]: (row["old"], row["new"]) for row in rows if row["old"] or row["new"]}

    assert changes("line", "line") == {
        "net/util.h:1": (30, 60),
        "disk/util.h:1": (500, 400),
        "common.h:2": (2, 2),
    }
    assert changes("file", "function") == {"net/part.c": (31, 61), "disk/part.c": (501, 401)}


def build_twice(with_build_id):
    """Two programs of one name and size, whose notes are the same, and which store 1 and 4 bytes."""
    source = spending("main.c", "volatile TYPE cell; int main(int n, char **v) { cell = n; }")
    for folder, kind in (("narrow", "char"), ("wide", "int")):
        Path(folder).mkdir()
        program = Path(folder, "program")
        run(CC, "-O1", f"-DTYPE={kind}", source, "-Wl,--build-id=0x01234567", "-o", program)
        if not with_build_id:
            program.write_bytes(program.read_bytes().replace(b"\3\0\0\0GNU\0", b"\3\0\0\0ANY\0"))


def global_bytes_by_folder():
    return {Path(row["module"]).parent.name: int(row["global_bytes"]) for row in report("function")}


@pytest.mark.parametrize("with_build_id", [True, False])
def test_files_with_one_build_id_are_different_modules(with_build_id):
    build_twice(with_build_id)
    record("sh", "-c", "narrow/program; wide/program; wide/program")
    assert global_bytes_by_folder() == {"narrow": 1, "wide": 8}
    assert "narrow/program" in run(DBMBPF, "report", "--by", "function").stdout.split()
    for folder in ("narrow", "wide"):
        record(f"{folder}/program", options=("-o", f"{folder}.data"))
    run(DBMBPF, "merge", "narrow.data", "wide.data")
    assert global_bytes_by_folder() == {"narrow": 1, "wide": 4}
    for path in ("narrow.data", "wide.data"):
        alter(path, "UPDATE modules SET build_id = '01234567'")  # as the first release knew them
    run(DBMBPF, "merge", "narrow.data", "wide.data")
    assert global_bytes_by_folder() == {"narrow": 1, "wide": 4}


def test_a_stripped_copy_is_the_same_module():
    build_copies()
    run("strip", "program", "-o", "stripped")
    record("sh", "-c", "./program; ./stripped")
    assert [row["calls"] for row in report("function")] == ["2"]
