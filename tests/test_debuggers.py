"""A debugger sees the same in an annotated program, dormant or recorded, as in its plain build."""

import functools
import re

import pytest

from harness.commands import CLANG, PROGRAMS, ROOT, build, record, run
from harness.live import Collector, Puppet

pytestmark = pytest.mark.modules("annotated")

record_all = functools.partial(record, options=["--all-code"])
GDB = ["gdb", "-nx", "-q", "-batch", "-iex", "set debuginfod enabled off"]
BUILDS = [
    ("debugged.c", "-O0 -gdwarf-5"),
    ("debugged.c", "-O2 -gdwarf-5"),
    ("debugged.c", "-O2 -gdwarf-4 -fPIC -shared"),
    ("debugged.c", "-O2 -g -fcf-protection"),
    ("debugged.cpp", "-O0 -gdwarf-4 -fPIC -shared -Wl,-Bsymbolic -fcf-protection"),
    ("debugged.cpp", "-O2 -gdwarf-4 -fdebug-types-section"),
    ("debugged.cpp", "-O2 -g -flto -fuse-ld=lld-15"),
]


def line(word):
    lines = (PROGRAMS / "debugged.c").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"/* {word} */"))


def at(word):
    return f"debugged.c:{line(word)}"


def gdb(launcher, program, commands):
    words = [word for command in ["set breakpoint pending on", *commands] for word in ("-ex", command)]
    done = launcher(*GDB, *words, program)
    return done.stdout + done.stderr


@pytest.fixture(params=BUILDS, ids=" ".join)
def program(request):
    source, flags = request.param
    return build(source, *flags.split())


@pytest.fixture(params=[run, record_all], ids=["dormant", "recorded"])
def launcher(request):
    return request.param


def test_each_breakpoint_fires_once_with_the_right_values(program, launcher):
    leaf_values = [10, 20, 24, 30, 0, 1, 2, 3]
    places = {
        "leaf": ("value", leaf_values),
        at("head"): ("value", leaf_values),
        at("first"): ("value", leaf_values),
        at("second"): ("value", leaf_values),
        "hidden": ("value", [1, 3]),
        at("static"): ("twice * 10 + calls", [21, 62]),
        "inlined": ("value", [0, 1, 2, 3]),
        at("inside"): ("value", [0, 1, 2, 3]),
        "many": ("unused * 10 + on_stack", [47, 52]),
        at("late"): ("unused * 100 + sum", [403, 515]),
        at("round"): ("i", [0, 1, 2, 3]),
    }
    commands = [f'dprintf {place},"{place}=%d\\n",{value}' for place, (value, _) in places.items()]
    output = gdb(launcher, program, [*commands, "run"])
    seen = {place: list(map(int, re.findall(rf"^{place}=(\d+)", output, re.MULTILINE))) for place in places}
    assert seen == {place: values for place, (_, values) in places.items()}, output


def test_condition_backtrace_and_finish(program, launcher):
    commands = [
        "break leaf if value == 2",
        "run",
        "backtrace",
        "info symbol $pc",
        "up",
        "print rounds * 10 + i",
    ]
    output = gdb(launcher, program, [*commands, "down", "finish", "print leaf == to_leaf", "continue"])
    assert re.findall(r"^#\d +(?:0x\w+ in )?(\w+) .*:(\d+)$", output, re.MULTILINE)[:3] == [
        ("leaf", str(line("first"))),
        ("looping", str(line("round"))),
        ("main", str(line("loop"))),
    ], output
    assert ("in section .dbmbpf.text" in output) == (launcher is record_all)
    assert re.findall(r"\$\d = (\w+)", output) in (["42", "3", "1"], ["42", "3", "true"]), output
    assert "exited normally" in output


def stops(launcher, program, start, moves):
    """The function and line after each move."""
    where = "python f = gdb.selected_frame(); print('stop', f.name(), f.find_sal().line)"
    commands = [f"tbreak {start}", "run", *(command for move in moves for command in (move, where))]
    return re.findall(r"^stop (.*)", gdb(launcher, program, commands), re.MULTILINE)


@pytest.mark.parametrize(("source", "flags"), BUILDS)
@pytest.mark.parametrize(
    ("start", "moves"), [("main", ["step"] * 70), ("looping", ["next"] * 20)], ids=["step", "next"]
)
def test_stepping_stops_where_it_does_in_a_plain_build(source, flags, start, moves):
    plain = build(
        source,
        *flags.split(),
        f"-I{ROOT}/include",
        "-include",
        PROGRAMS / "marker_lines.h",
        compilers=CLANG,
        name="plain",
    )
    program = build(source, *flags.split())
    expected = stops(run, plain, start, moves)
    assert len(expected) == len(moves)
    assert stops(run, program, start, moves) == expected
    assert stops(record_all, program, start, moves) == expected
    assert stops(record, program, start, moves) == expected, "crossing at the markers"


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fno-omit-frame-pointer"])
@pytest.mark.parametrize("word", ["many by pointer", "many by name"])
def test_arguments_are_right_after_a_step_into_a_function(flags, launcher, word):
    program = build("debugged.c", "-g", *flags.split())
    output = gdb(launcher, program, [f"tbreak {at(word)}", "run", "step"])
    values = (1, 2, 3, 4, 5, 6, 7) if "pointer" in word else (8, 7, 6, 5, 4, 3, 2)
    assert "many (a={}, b={}, c={}, unused={}, e={}, f={}, on_stack={})".format(*values) in re.sub(
        r"\w+@entry=", "", output
    )


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fcf-protection"])
def test_methods_templates_and_handlers(flags, launcher):
    places = {"Shape::area": "side * 10 + scale", "fail<long>": "code", at("caught"): "code"}
    commands = [f'dprintf {place},"saw %d\\n",{value}' for place, value in places.items()]
    output = gdb(launcher, build("debugged.cpp", *flags.split(), "-g"), [*commands, "run"])
    assert re.findall(r"^saw (\d+)", output, re.MULTILINE) == ["32", "5", "5"], output


@pytest.mark.privileged
@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_gdb_attaches_to_a_process_that_is_being_recorded(flags, processes):
    puppet = Puppet(processes, build("puppet.c", flags, "-g"))
    commands = [
        "break spend",
        f"shell echo work 1 >/proc/{puppet.pid}/fd/0",
        "continue",
        "info symbol $pc",
        "backtrace",
    ]
    with Collector(processes, puppet.pid):
        output = gdb(run, f"--pid={puppet.pid}", commands)
    assert re.search(r"^#0 +spend \(units=10\).*\n#1 .* work \(entries=", output, re.MULTILINE), output
    assert "in section .dbmbpf.text" in output


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_lldb_stops_in_both_bodies(flags, launcher):
    commands = ["breakpoint set -n hidden -G true -C 'frame variable value'", "run"]
    program = build("debugged.c", flags, "-g")
    output = launcher(
        "lldb-15", "-x", "-b", *(word for command in commands for word in ("-o", command)), program
    ).stdout
    assert re.findall(r"\(int\) value = (\d+)", output) == ["1", "3"], output
