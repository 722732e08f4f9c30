"""Programs that are started as `ld.so PROGRAM`, so that the kernel takes the loader for the executable."""

import pytest

from harness.commands import CLANG, DBMBPF, DRIVERS, run, spent, write
from harness.scenes import assert_whole, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

LOADER = "/lib64/ld-linux-x86-64.so.2"


@pytest.mark.parametrize("shape", ["-pie", "-no-pie"])
@pytest.mark.parametrize("options", [[], ["--argv0", "/bin/true"]], ids=["plain", "argv0"])
def test_executable_and_library_are_counted(recorded, shape, options):
    program, library = puppet_with("loader.c", shape), plugin("inner")
    with recorded(program, wrapper=[LOADER, *options]) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-child", 20)
        puppet.ask("reload", f"3 {library}")
    assert (spent()["work"], spent()["inner"]) == (210, 30)
    assert_whole()


def test_targets_are_kept(recorded):
    with recorded(puppet_with("loader.c"), "--cti", wrapper=[LOADER]) as puppet:
        puppet.ask("work", 30)
    assert spent() == {"work": 300}
    assert_whole()
    assert "unit_of_work" in run(DBMBPF, "cti", "--by", "site").stdout


def test_library_is_counted_when_the_executable_lies_right_below_the_stack(recorded):
    """Without randomization it always does."""
    program, library = puppet_with("loader.c"), plugin("inner")
    with recorded(program, wrapper=["setarch", "--addr-no-randomize", LOADER]) as puppet:
        puppet.ask("load", library)
        puppet.ask("call", 1)
        puppet.ask("call-in-resident", 20)
        puppet.ask("work-in-child", 300)
    assert (spent()["inner"], spent()["work"]) == (21, 3000)
    assert_whole()


def test_library_of_a_plain_executable_comes_and_goes(recorded):
    program, library = puppet_with("loader.c", compilers=CLANG), plugin("inner")
    with recorded(program, wrapper=[LOADER], before=[("load", library)]) as puppet:
        puppet.ask("unload")
        puppet.ask("reload", f"50 {library}")
    assert spent()["inner"] == 500
    assert_whole()


def test_preloaded_library_still_gets_the_calls_of_syscall():
    write("preload.c", "long syscall(long number) { return 42; }\n")
    write("main.c", "#include <unistd.h>\nint main(void) { return syscall(39); }\n")
    run(CLANG[".c"], "-shared", "preload.c", "-o", "preload.so")
    run(DRIVERS[".c"], "main.c", "-o", "program")
    run(LOADER, "--preload", "./preload.so", "./program", status=42)
