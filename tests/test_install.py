"""The main job, done with an installation, with the package, and with a copy that FetchContent builds."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import machine
from harness.commands import BIN, PROGRAMS, ROOT, error_of, parse_csv, run, write

BUILD = BIN.parent
WITH_GCC = os.environ | {"CC": "gcc", "CXX": "g++"}
TUTORIAL_ANSWER = """total operations: 14000
unary neg: 2000
unary not: 1000
unary cdq: 1000
unary sqrtsd: 1000
binary add: 1000
binary idiv: 1000
binary imul: 1000
binary lea: 1000
binary shl: 1000
binary cmovnz: 1000
binary mulsd: 1000
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved, to a path with a space."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return next(folder.glob("dbmbpf_*_amd64.deb"))


def entries(dbmbpf, program, *options):
    run(dbmbpf, "record", *options, "--", program)
    rows = parse_csv(run(dbmbpf, "report", "--format", "csv").stdout)
    return {row["region"]: int(row["entries"]) for row in rows if row["entries"] and int(row["instructions"])}


def do_main_job(folder):
    """It must name nothing in the checkout or the build tree, whatever it would find there."""
    shutil.copy(PROGRAMS / "operators.c", ".")
    compiled = run(folder / "dbmbpf-cc", "-v", "-O2", "operators.c", "-o", "operators")
    assert str(ROOT) not in compiled.stderr
    assert str(BUILD) not in compiled.stderr
    for modules in ("all", "annotated"):
        assert entries(folder / "dbmbpf", "./operators", "--modules", modules) == {"mix": 1000}


def write_project(way, *more):
    write("part.c", '#include <dbmbpf.h>\nvolatile int n;\nvoid part(void) { DBMBPF_SCOPE("part"); n++; }\n')
    write(
        "main.cpp",
        '#include <dbmbpf.h>\nextern "C" void part();\nint main() { DBMBPF_SCOPE("main"); part(); }\n',
    )
    write(
        "plain.c",
        "#include <dbmbpf.h>\n#ifdef __clang__\n#error\n#endif\nvoid part(void);\nint main() { part(); }\n",
    )
    lines = [
        "cmake_minimum_required(VERSION 3.21)",
        "project(user C CXX)",
        way,
        "add_compile_options(-Wall -Werror -Wlogical-op)",
        "add_library(part STATIC part.c)",
        "dbmbpf_annotate(part bbv)",
        "add_executable(app main.cpp)",
        "target_link_libraries(app part)",
        "dbmbpf_annotate(app bbv)",
        "add_library(between INTERFACE)",
        "target_link_libraries(between INTERFACE part)",
        "add_executable(plain plain.c)",
        "target_link_libraries(plain between dbmbpf::headers)",
        *more,
    ]
    write("CMakeLists.txt", "\n".join(lines))


def check_project(dbmbpf):
    assert entries(dbmbpf, "out/plain") == {"part": 1}
    assert entries(dbmbpf, "out/app", "--interval", "100") == {"main": 1, "part": 1}
    assert "cut by instruction count" in run(dbmbpf, "bbv").stderr


def test_installation_works_through_symbolic_links(prefix):
    Path("links").mkdir()
    for program in (prefix / "bin").iterdir():
        Path("links", program.name).symlink_to(program)
    do_main_job(Path("links"))


def test_package_works_wherever_it_is_unpacked(package):
    needs = {need.split()[0] for need in run("dpkg-deb", "-f", package, "Depends").stdout.split(",")}
    assert needs >= {"clang-15", "lld-15", "libbpf1", "libglib2.0-0", "libsqlite3-0", "libdw1"}
    run("dpkg-deb", "-x", package, "root")
    moved = Path("root/usr").rename("elsewhere")
    for file in moved.rglob("*"):
        assert file.is_dir() or str(BUILD).encode() not in file.read_bytes(), file
    do_main_job(moved / "bin")


def test_package_works_with_the_checkout_and_the_build_tree_gone(package):
    hidden = ["unshare", "--map-root-user", "--mount"]
    machine.need("user namespaces", *hidden, "true")
    run("dpkg-deb", "-x", package, ".")
    shutil.copy(PROGRAMS / "operators.c", ".")
    write("start.c", "int work(void);\nint main(void) { return work(); }\n")
    script = """mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; test ! -e "$0/bin"; test ! -e "$1/include"
        usr/bin/dbmbpf-cc -O2 -shared -fPIC -Dmain=work operators.c -o work.so
        usr/bin/dbmbpf-cc -O2 -flto start.c ./work.so -o start
        usr/bin/dbmbpf record --modules all -- ./start
        usr/bin/dbmbpf report --format csv"""
    rows = parse_csv(run(*hidden, "sh", "-ec", script, BUILD, ROOT).stdout)
    assert ("mix", "1000", "16000") in [(row["region"], row["entries"], row["instructions"]) for row in rows]


def test_tutorial_backend(prefix):
    page, source = (
        (prefix / "share/doc/dbmbpf/docs" / name) for name in ("backends.md", "examples/counter.c")
    )
    assert f"```c\n{source.read_text()}```" in page.read_text()
    shutil.copy(source, ".")
    do_main_job(prefix / "bin")
    Path("prefix").symlink_to(prefix)  # the shell would split pkg-config's answer at the space
    paths = {"PATH": f"prefix/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": "prefix/share/pkgconfig"}
    steps = re.search(r"```sh\n(cc .*?)```", page.read_text(), re.DOTALL)[1]
    assert run("sh", "-ec", steps, env=os.environ | paths).stdout == TUTORIAL_ANSWER


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_find_package_in_a_project_built_with_gcc(prefix, generator):
    write_project("find_package(dbmbpf 0.1 REQUIRED)")
    run("cmake", "-G", generator, "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", env=WITH_GCC)
    run("cmake", "--build", "out")
    check_project(prefix / "bin/dbmbpf")


def modes_of(prefix):
    _, *modes = re.findall(r"--dbmbpf=(\w+)", error_of(prefix / "bin/dbmbpf-cc", "--dbmbpf=unknown"))
    assert "count" in modes
    return modes


def test_annotate_takes_every_mode_of_the_drivers(prefix):
    write_project(
        "find_package(dbmbpf REQUIRED)", *(f"dbmbpf_annotate(app {mode})" for mode in modes_of(prefix))
    )
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_annotate_refuses_what_cannot_work(prefix):
    for line, cause in {
        "dbmbpf_annotate(app fast)": "'fast'",
        "dbmbpf_annotate(absent)": "no target",
        "dbmbpf_annotate(between)": "compiles nothing",
        "set_property(TARGET plain PROPERTY INTERPROCEDURAL_OPTIMIZATION ON)": "link-time optimization",
    }.items():
        write_project("find_package(dbmbpf REQUIRED)", line)
        message = error_of("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", env=WITH_GCC)
        assert cause in " ".join(message.split())


@pytest.mark.slow
def test_fetch_content_from_a_git_url():
    origin = Path("origin").resolve()
    for part in ("bpf", "cmake", "include", "packaging", "pass", "runtime", "tests", "tools", "userspace"):
        shutil.copytree(ROOT / part, origin / part)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step)
    write_project(
        f"include(FetchContent)\nFetchContent_Declare(dbmbpf GIT_REPOSITORY {origin.as_uri()} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(dbmbpf)",
        "enable_testing()",
        'file(GENERATE OUTPUT where CONTENT "$<TARGET_FILE:dbmbpf::dbmbpf>")',
    )
    only_for_gcc = WITH_GCC | {"CFLAGS": "-Wlogical-op"}
    run("cmake", "-G", "Ninja", "-B", "out", "-DDBMBPF_BUILD_TYPE=None", env=only_for_gcc)
    shutil.rmtree(origin)
    run("cmake", "--build", "out", env=only_for_gcc)
    check_project(Path("out/where").read_text())
    assert "CMAKE_BUILD_TYPE:STRING=\n" in Path("out/CMakeCache.txt").read_text()
    assert "Total Tests: 0" in run("ctest", "--test-dir", "out", "-N").stdout


def commands_and_options(prefix):
    listed = run(prefix / "bin/dbmbpf", "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    for line in listed.splitlines():
        text = run(prefix / "bin/dbmbpf", line.split()[0], "--help").stdout
        yield line.split()[0], re.findall(r"^  (?:-., )?(--[\w-]+)", text, re.MULTILINE)


def test_man_pages_have_every_command_and_option(prefix):
    def page(name):
        return (
            gzip.decompress((prefix / f"share/man/man1/{name}.1.gz").read_bytes())
            .decode()
            .replace("\\-", "-")
        )

    for command, options in commands_and_options(prefix):
        assert f".BR dbmbpf-{command} (1)" in page("dbmbpf")
        assert f".TP\n\\fB\\&{command}\\fR" in page("dbmbpf")
        text = page(f"dbmbpf-{command}")
        sections = re.findall(r"^\.SH (.*)", text, re.MULTILINE)
        assert sections[:5] == ["NAME", "SYNOPSIS", "DESCRIPTION", "OPTIONS", "EXAMPLES"]
        assert re.findall(r"^\.TP\n\\fB\\&(?:-., )?(--[\w-]+)", text, re.MULTILINE) == options
    for mode in modes_of(prefix):
        assert f"--dbmbpf={mode}" in page("dbmbpf-c++")


def test_completion_has_every_command_and_option(prefix):
    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _dbmbpf "$1"; echo "${COMPREPLY[*]}"'
        )
        file = prefix / "share/bash-completion/completions/dbmbpf"
        return run("bash", "-c", script, file, prefix / "bin/dbmbpf", *words).stdout.split()

    for command, options in commands_and_options(prefix):
        assert command in complete(command[:2])
        assert complete(command, "--") == options
    assert complete("help", "rep") == ["report"]
    assert str(os.getpid()) in complete("record", "--pid", "=")
    assert complete("report", "") == complete("record", "--", "program", "--") == []
