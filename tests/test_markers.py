"""Regions hold what runs between their markers, however they are entered and left."""

import pytest

from harness.commands import (
    CLANG,
    DBMBPF,
    DRIVERS,
    ROOT,
    build,
    column,
    document,
    error_of,
    record,
    run,
    spent,
    write,
)

DEEP = 10_000

# For each scenario, by region: entries, what is spent inside it, and how much of that is its own.
SCENARIOS = {
    ("regions.c", "nesting"): {"outer": (3, 3 * 221, 3 * 1), "middle": (6, 660, 60), "inner": (7, 700, 700)},
    ("regions.c", "recursion"): {"descent": (DEEP, 3 * DEEP, 3 * DEEP)},
    ("regions.c", "mutual_recursion"): {
        "even": (DEEP // 2, 11 * DEEP // 2, DEEP // 2),
        "odd": (DEEP // 2, 11 * DEEP // 2 - 1, 10 * DEEP // 2),
    },
    ("regions.c", "inlining"): {"inlined": (7, 70, 70), "caller": (1, 21, 1)},
    ("regions.c", "scopes"): {"body": (5, 5 + 3 * 10, 5), "rest": (3, 30, 30)},
    ("regions.c", "early_return"): {"search": (4, 4 + 2 * 10, 24)},
    ("regions.c", "long_jump"): {"guard": (3, 3 * 111, 3 * 101), "jumper": (3, 30, 30)},
    ("regions.c", "exit"): {"outer": (1, 11, 1), "last": (1, 10, 10)},
    ("regions.c", "callback"): {"library": (1, 11, 1), "callback": (1, 10, 10)},
    ("regions.c", "signal_handler"): {"interrupted": (1, 22, 2), "handler": (2, 20, 20)},
    ("regions.c", "zray"): {"1": (2, 22, 2), "27": (2, 20, 20)},
    ("unwinding.cpp", "scope"): {"thrower": (4, 4 + 2 * 10, 24)},
    ("unwinding.cpp", "pair"): {"thrower": (4, 4 + 2 * 10, 24)},
    ("unwinding.cpp", "caught_inside"): {"catcher": (1, 424, 400), "thrower": (4, 24, 24)},
    ("unwinding.cpp", "same_function"): {"attempt": (4, 24, 24)},
    ("unwinding.cpp", "named_at_run_time"): {"outer": (1, 636, 624), "inner": (2, 12, 12)},
}


def regions():
    entries, own = column("entries", "region"), column("self_indirect_call", "region")
    return {name: (entries.get(name), total, own.get(name)) for name, total in spent().items()}


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g", "-O2 -fPIC -shared"])
@pytest.mark.parametrize(("source", "scenario"), SCENARIOS)
@pytest.mark.modules("annotated")
def test_scenario(source, scenario, flags):
    program = build(source, *flags.split())
    run(program, scenario)
    record(program, scenario)
    assert regions() == SCENARIOS[source, scenario]


@pytest.mark.parametrize(("source", "scenario"), SCENARIOS)
def test_scenario_in_translated_code(source, scenario):
    record(build(source, "-O2", "-g"), scenario)
    expected = SCENARIOS[source, scenario]
    assert column("entries", "region") == {name: entries for name, (entries, _, _) in expected.items()}
    assert spent() == {name: total for name, (_, total, _) in expected.items()}


@pytest.mark.usefixtures("each_coverage")
def test_code_outside_regions_is_counted_only_with_all_code():
    program = build("regions.c")
    record(program, "scopes")
    assert spent("function") == {"spend": 35}
    record(program, "scopes", options=["--all-code"])
    assert spent("function") == {"spend": 35 + 2 * 5000}
    assert spent()["body"] == 35


@pytest.mark.usefixtures("each_coverage")
def test_region_option_counts_that_region_and_those_inside_it():
    record(build("regions.c"), "nesting", options=["--region", "middle"])
    assert spent("function") == {"spend": 660}
    assert spent()["middle"] == 660
    assert spent()["inner"] == 600


def test_region_option_can_be_repeated():
    record(build("regions.c"), "nesting", options=["--region", "middle", "--region", "inner"])
    assert spent("function") == {"spend": 760}


def test_region_that_the_program_lacks_is_an_error():
    assert "midle" in error_of(DBMBPF, "record", "--region", "midle", "--", build("regions.c"), "nesting")


@pytest.mark.usefixtures("each_coverage")
def test_memory_accesses_do_not_move_across_a_marker():
    source = """#include <dbmbpf.h>
        long cell;
        int main(void)
        {
            cell = 1;
            DBMBPF_BEGIN("store");
            cell = 2;
            DBMBPF_END("store");
            cell = 3;
        }"""
    record(build(write("order.c", source)))
    assert column("written_bytes", "region") == {"store": 8}
    assert column("instructions", "region") == {"store": 1}


UNBALANCED = """#include <dbmbpf.h>
int work(int);
int leaky(int n)
{
    DBMBPF_BEGIN("leaky");
    if (work(n))
        return 1;
    DBMBPF_END("leaky");
    return 0;
}
"""


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -g"])
def test_path_without_an_end_is_reported_with_file_and_line(flags):
    write("leaky.c", UNBALANCED)
    message = run(DRIVERS[".c"], *flags.split(), "-c", "leaky.c").stderr
    assert "warning" in message
    assert "leaky.c:5" in message


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_balanced_markers_compile_in_silence(level):
    example = ROOT / "docs/examples/service.c"
    assert run(DRIVERS[".c"], level, "-Wall", "-Wextra", "-c", example).stderr == ""


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c99", "g++ -xc++", f"{CLANG['.c']} -std=c99", f"{CLANG['.cpp']} -xc++"]
)
def test_header_does_nothing_under_other_compilers(compiler):
    source = """#include <dbmbpf.h>
        int main(void)
        {
            DBMBPF_SCOPE("a");
            DBMBPF_BEGIN("b");
            DBMBPF_END("b");
            return 3;
        }\n"""
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(*compiler.split(), *strict, "-I", ROOT / "include", write("other.c", source), "-o", "other")
    run("./other", status=3)
    assert "dbmbpf" not in run("nm", "other").stdout


AWKWARD_NAMES = [
    "two words",
    'comma, and "quotes"',
    "back\\slash $0 ${1} %s %n #;{|}",
    "'); DROP TABLE regions; --",
    "größe 領域",
    "line\nbreak",
    "\x1b[31mred",
    "x" * 1000,
]


@pytest.fixture
def _awkward_recording():
    def literal(name):
        return '"' + "".join(f"\\{byte:03o}" for byte in name.encode()) + '"'

    scopes = "".join(f"{{ DBMBPF_SCOPE({literal(name)}); cell++; }}\n" for name in AWKWARD_NAMES)
    record(build(write("names.c", f"#include <dbmbpf.h>\nint cell;\nint main(void) {{\n{scopes}}}\n")))


@pytest.mark.usefixtures("_awkward_recording")
def test_awkward_names_stay_text():
    # CSV has no escapes of its own, and may be shown on a terminal.
    assert column("entries", "region") == {name.replace("\x1b", "\\x1b"): 1 for name in AWKWARD_NAMES}
    rows = document("report")["rows"]
    assert {row["region"] for row in rows} >= set(AWKWARD_NAMES)
    for command in (["report"], ["inspect", "program"]):
        shown = run(DBMBPF, *command).stdout
        assert "größe 領域" in shown
        assert "\x1b" not in shown


def test_name_past_the_limit_is_refused_at_compile_time():
    source = write("long.c", f'#include <dbmbpf.h>\nvoid f(void) {{ DBMBPF_SCOPE("{"x" * 2000}"); }}\n')
    assert "long.c:2" in error_of(DRIVERS[".c"], "-c", source)
