"""Projects in which the drivers compile only some languages, and another compiler may link."""

import os
from pathlib import Path

import pytest

from harness.commands import DBMBPF, DRIVERS, PROGRAMS, ROOT, record, run, spent, write
from harness.scenes import assert_whole, object_of, plugin, puppet_with, spending
from test_vectors import BBV, INTERVAL

pytestmark = pytest.mark.modules("annotated")

CC, CXX = DRIVERS[".c"], DRIVERS[".cpp"]
RUNTIME = CC.parents[1] / "lib/dbmbpf/libdbmbpf_runtime.a"


@pytest.fixture
def _sources():
    """The call of syscall() must not draw the executable's runtime into a library."""
    for name, units in [("shared", 1), ("fixed", 20), ("movable", 300)]:
        spending(
            f"{name}.c",
            "#include <sys/syscall.h>",
            "#include <unistd.h>",
            f'void {name}(void) {{ DBMBPF_SCOPE("{name}"); spend({units}); syscall(SYS_getpid); }}',
        )
    write("other.cpp", "#include <string>\nstd::string other() { return std::to_string(1); }\n")
    write("other.f90", "subroutine other\nprint *, 1\nend subroutine\n")


def cmake(compilers, *lines):
    write("CMakeLists.txt", "\n".join(["cmake_minimum_required(VERSION 3.25)", *lines]))
    run("cmake", "-G", "Ninja", "-B", "out", env=os.environ | compilers)
    run("cmake", "--build", "out")


def assert_counts(program, expected):
    run(program)
    record(program)
    assert spent() == expected
    assert_whole()


@pytest.mark.usefixtures("_sources")
@pytest.mark.parametrize(
    ("language", "suffix", "others"),
    [
        *(("CXX", "cpp", {"CXX": "g++", "LDFLAGS": f"-fuse-ld={linker}"}) for linker in ["bfd", "lld"]),
        ("CXX", "cpp", {"CXX": str(CXX)}),
        ("Fortran", "f90", {"FC": "gfortran"}),
    ],
    ids=["g++", "g++-lld", "dbmbpf-c++", "gfortran"],
)
def test_cmake_links_with_another_language(language, suffix, others):
    write(
        "all.c",
        "void shared(void), fixed(void), movable(void);\nint main(void) { shared(); fixed(); movable(); }",
    )
    write("pic.c", "void shared(void), movable(void);\nint main(void) { shared(); movable(); }")
    cmake(
        {"CC": str(CC), **others},
        f"project(app C {language})",
        f"add_library(shared SHARED shared.c other.{suffix})",
        "add_library(movable STATIC movable.c)",
        "set_target_properties(movable PROPERTIES POSITION_INDEPENDENT_CODE ON)",
        f"add_executable(both all.c fixed.c other.{suffix})",
        f"add_executable(pic pic.c other.{suffix})",
        "target_compile_options(pic PRIVATE -fPIC)",
        "target_link_libraries(both shared movable)",
        "target_link_libraries(pic shared movable)",
    )
    assert_counts("out/both", {"shared": 1, "fixed": 20, "movable": 300})
    assert_counts("out/pic", {"shared": 1, "movable": 300})


@pytest.mark.usefixtures("_sources")
def test_annotated_targets_in_a_fortran_program():
    write(
        "main.f90",
        "interface\n"
        + "".join(f"subroutine {name}() bind(c)\nend subroutine\n" for name in ["shared", "fixed"])
        + "end interface\ncall shared\ncall fixed\nend\n",
    )
    cmake(
        {"CC": "gcc", "FC": "gfortran"},
        "project(app C Fortran)",
        f"include({ROOT}/cmake/dbmbpfAnnotate.cmake)",
        f"_dbmbpf_provide({CC.parents[1]} {ROOT}/include)",
        "add_library(shared SHARED shared.c other.f90)",
        "add_library(fixed STATIC fixed.c)",
        "add_executable(app main.f90)",
        "target_link_libraries(app shared fixed)",
        "dbmbpf_annotate(shared)",
        "dbmbpf_annotate(fixed)",
    )
    assert_counts("out/app", {"shared": 1, "fixed": 20})


@pytest.mark.parametrize("code", ["-fPIE", "-fPIC"])
@pytest.mark.parametrize(
    "link", ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-static", "-Wl,--gc-sections"]
)
def test_gcc_links_an_executable(recorded, link, code):
    parts = [object_of(source, code) for source in ["puppet.c", "parts/names.c"]]
    run("gcc", link, *parts, RUNTIME, "-o", "program")
    with recorded(Path("program").resolve()) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-new-thread", 20)
        puppet.ask("work-in-child", 300)
    assert spent() == {"work": 3210}
    assert_whole()


@pytest.mark.parametrize("code", ["-fPIE", "-fPIC", "-O0"])
@pytest.mark.parametrize(
    "link", ["-static", "-static-pie", "-static -fuse-ld=gold", "-static-pie -fuse-ld=lld", "-pie -Wl,-z,now"]
)
def test_gcc_links_a_resolver_that_calls_annotated_code(link, code):
    parts = [object_of(source, code) for source in ["early.c", "early_helper.c"]]
    run("gcc", *link.split(), *parts, RUNTIME, "-o", "program")
    assert run("./program").stdout == "6 1\n"
    assert record("./program", options=["--all-code"]).stdout == "6 1\n"
    assert sum(spent("function").values()) == 7


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_gcc_links_a_library(recorded, linker):
    run("gcc", "-shared", f"-fuse-ld={linker}", object_of("plugin.c", "-fPIC"), RUNTIME, "-o", "plugin.so")
    program, other = puppet_with("loader.c"), plugin("other")
    with recorded(program) as puppet:
        for library in ["./plugin.so", other, "./plugin.so"]:
            puppet.ask("reload", f"2 {library}")
    assert (spent()["plugin"], spent()["other"]) == (40, 20)
    assert_whole()


def test_clock_that_only_a_driver_could_complete_is_not_trusted():
    run("gcc", object_of("clock_sizes.c", BBV), RUNTIME, "-o", "program")
    record("./program", options=INTERVAL)
    assert "link it with the drivers" in run(DBMBPF, "bbv", "-o", "vectors").stdout


@pytest.fixture
def _library_and_user(_sources):
    write("main.cpp", 'extern "C" void shared(), fixed();\nint main() { shared(); fixed(); }\n')


@pytest.mark.usefixtures("_library_and_user")
@pytest.mark.slow
def test_libtool():
    """It links a C++ library with -nostdlib, and adds what it saw in the compiler's own link line."""
    write(
        "configure.ac",
        "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nAC_PROG_CC\nAC_PROG_CXX\n"
        "LT_INIT([disable-static])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    )
    write(
        "Makefile.am",
        "lib_LTLIBRARIES = libshared.la\nlibshared_la_SOURCES = shared.c other.cpp\n"
        "bin_PROGRAMS = app\napp_SOURCES = main.cpp fixed.c\napp_LDADD = libshared.la\n",
    )
    run("autoreconf", "--install")
    run("./configure", f"CC={CC}", f"CXX={CXX}")
    run("make")
    assert_counts("./app", {"shared": 1, "fixed": 20})


@pytest.mark.usefixtures("_library_and_user")
@pytest.mark.parametrize(
    "others", [{"CXX": str(CXX)}, {"CXX": "g++", "LDFLAGS": str(RUNTIME)}], ids=["ours", "g++"]
)
def test_meson(others):
    write(
        "meson.build",
        "project('app', 'c', 'cpp')\n"
        "library = shared_library('shared', 'shared.c', 'other.cpp')\n"
        "executable('app', 'main.cpp', 'fixed.c', link_with: library)\n",
    )
    run("meson", "setup", "out", env=os.environ | {"CC": str(CC), **others})
    run("ninja", "-C", "out")
    assert_counts("out/app", {"shared": 1, "fixed": 20})


@pytest.mark.parametrize("option", ["-v", "-###"])
def test_link_line_shows_one_runtime_that_suits_any_link(option):
    words = run(CC, option, PROGRAMS / "echo.c").stderr.replace('"', "").split()
    assert [word for word in words if word.endswith(".a")] == [str(RUNTIME)]
