"""dbmbpf-cc and dbmbpf-c++ stand in for a compiler."""

import os
import shutil
from pathlib import Path

import pytest

from harness.commands import CLANG, DBMBPF, DRIVERS, PROGRAMS, error_of, record, run, spent, write

pytestmark = pytest.mark.modules("annotated")

CC, CXX = DRIVERS[".c"], DRIVERS[".cpp"]
WITH_DRIVERS = os.environ | {"CC": str(CC), "CXX": str(CXX)}


@pytest.fixture
def _project():
    """A C library and a C++ program that uses it."""
    write("part.c", f'#include "{PROGRAMS}/spend.h"\nvoid part(void) {{ spend(12); }}\n')
    write(
        "main.cpp",
        '#include <dbmbpf.h>\nextern "C" void part();\nint main() { DBMBPF_SCOPE("all"); part(); part(); }\n',
    )


def assert_counted(program):
    run(program)
    record(program)
    assert spent() == {"all": 24}


@pytest.mark.usefixtures("_project")
def test_make():
    write(
        "Makefile",
        "CPPFLAGS = -MMD -Wall -Werror\n"
        "app: main.o libpart.a\n\t$(CXX) $^ -o $@\n"
        "libpart.a: part.o\n\t$(AR) rcs $@ $^\n",
    )
    assert run("make", env=WITH_DRIVERS).stderr == ""
    assert "spend.h" in Path("part.d").read_text()
    assert_counted("./app")


@pytest.mark.usefixtures("_project")
@pytest.mark.parametrize("library", ["STATIC", "SHARED"])
def test_cmake(library):
    write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.25)
        project(app C CXX)
        find_package(Threads REQUIRED)
        add_library(part {library} part.c)
        add_executable(app main.cpp)
        target_link_libraries(app part Threads::Threads)""",
    )
    configured = run("cmake", "-G", "Ninja", "-B", "out", "-DCMAKE_BUILD_TYPE=Release", env=WITH_DRIVERS)
    assert "identification is Clang 15" in configured.stdout
    run("cmake", "--build", "out")
    assert_counted("out/app")


@pytest.mark.usefixtures("_project")
@pytest.mark.slow
def test_autoconf_finds_what_it_finds_with_clang():
    write(
        "configure.ac",
        "AC_INIT([app], [1])\nAC_PROG_CC\nAC_PROG_CPP\nAC_PROG_CXX\nAC_C_BIGENDIAN\nAC_CHECK_SIZEOF([long])\n"
        "AC_CHECK_HEADERS([stdio.h absent.h])\nAC_CHECK_FUNCS([memcpy memset absent])\n"
        "AC_CHECK_LIB([m], [cos])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    )
    write(
        "Makefile.in",
        "CC = @CC@\nCXX = @CXX@\nCFLAGS = @CFLAGS@\nCXXFLAGS = @CXXFLAGS@\n"
        "app: main.o part.o\n\t$(CXX) $^ @LIBS@ -o $@\nfindings:\n\t@echo @DEFS@ @LIBS@ $(CFLAGS)\n",
    )
    run("autoconf")
    run("./configure", f"CC={CLANG['.c']}", f"CXX={CLANG['.cpp']}")
    expected = run("make", "findings").stdout
    run("./configure", env=WITH_DRIVERS)
    assert run("make", "findings").stdout == expected
    run("make")
    assert_counted("./app")


@pytest.mark.usefixtures("_project")
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_linkers_keep_the_notes_of_what_they_keep(linker):
    run(CC, "-O2", "-ffunction-sections", "-c", "part.c")
    run(CXX, "-O2", "main.cpp", "part.o", f"-fuse-ld={linker}", "-Wl,--gc-sections", "-o", "app")
    assert_counted("./app")


@pytest.mark.usefixtures("_project")
def test_by_way_of_preprocessed_source_and_assembly():
    run(CXX, "-Werror", "-E", "main.cpp", "-o", "main.ii")
    run(CC, "-Werror", "-O2", "-S", "part.c")
    run(CC, "-Werror", "-c", "part.s")
    run(CXX, "-Werror", "main.ii", "part.o", "-o", "app")
    assert_counted("./app")


@pytest.mark.usefixtures("_project")
def test_source_on_standard_input_and_arguments_in_a_file():
    write("arguments", "-O2 -c -xc - -o part.o")
    assert run(CC, "@arguments", input=Path("part.c").read_text()).stderr == ""
    run(CXX, "part.o", "-xc++", "main.cpp", "-o", "app")
    assert_counted("./app")


@pytest.mark.parametrize("question", ["-dumpversion", "-dumpmachine", "-print-search-dirs"])
def test_questions_get_clangs_answers(question):
    clang = Path(shutil.which(CLANG[".c"])).resolve()  # some answers name the folder that it was run from
    assert run(CC, question).stdout == run(clang, question).stdout


def test_version_is_clangs_and_then_ours():
    clangs = run(Path(shutil.which(CLANG[".c"])).resolve(), "--version").stdout
    assert run(CC, "--version").stdout == clangs + run(DBMBPF, "--version").stdout.replace(" ", "-cc ")


def test_compile_errors_are_passed_on():
    assert "broken.c:1" in error_of(CC, "-c", write("broken.c", "int main(void) { return missing; }\n"))
    assert not Path("broken.o").exists()


def test_unknown_kind_of_build_is_refused():
    message = error_of(CC, "--dbmbpf=everything", "-c", PROGRAMS / "host.c")
    assert "everything" in message
    assert "count" in message


def test_program_needs_no_library_of_ours():
    def needed(compiler):
        run(compiler, "-I", PROGRAMS.parents[1] / "include", PROGRAMS / "scale.c", "-o", "app")
        return {line.split()[0] for line in run("ldd", "app").stdout.splitlines()}

    assert needed(CC) == needed(CLANG[".c"])


@pytest.mark.usefixtures("_project")
def test_a_newline_in_an_argument():
    run(CXX, "-xc", "part.c", "-xc++", "main.cpp", "-o", "two\nlines")
    assert_counted("./two\nlines")


@pytest.mark.parametrize("umask", [0o222, 0o777])
def test_umask_that_shuts_out_the_owner(umask):
    """Root gets no way round the file's mode either, without these capabilities."""
    ordinary = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    run(CC, "-O2", "-c", PROGRAMS / "echo.c")
    run(CC, "echo.o", "-o", "usual")
    run(*ordinary, CC, "echo.o", "-o", "locked", umask=umask)
    assert Path("locked").stat().st_mode & 0o777 == 0o777 & ~umask
    Path("locked").chmod(0o700)
    assert Path("locked").read_bytes() == Path("usual").read_bytes()


def test_failure_after_the_link_leaves_no_output():
    """The object's first note claims to be of the layout before this one."""
    run(CC, "-O2", "-c", PROGRAMS / "echo.c")
    contents = bytearray(Path("echo.o").read_bytes())
    contents[contents.index(b"F\0\0\0dbmbpf\0\0") + 12] -= 1
    Path("echo.o").write_bytes(contents)
    assert "rebuild it" in error_of(CC, "echo.o", "-o", "program")
    assert not Path("program").exists()


@pytest.mark.parametrize("option", ["-###", "-Wl,--version"])
def test_link_that_writes_nothing_leaves_an_earlier_output_alone(option):
    run(CC, "--dbmbpf=bbv", write("main.c", 'int main(void) { __asm__("cld; cld"); }'))
    before = Path("a.out").read_bytes()
    run(CC, option, "main.c")
    assert Path("a.out").read_bytes() == before


def test_output_that_is_named_to_the_linker_is_finished_too():
    run(CC, "-O2", "-c", PROGRAMS / "echo.c")
    run(CC, "echo.o", "-o", "usual")
    run(CC, "echo.o", "-Wl,--output=other")
    assert Path("other").read_bytes() == Path("usual").read_bytes()
