"""`dbmbpf trace`: the references equal the counts, and their addresses are the program's."""

import collections
import itertools
import os
import re
import struct
from pathlib import Path

import pytest

from harness import machine
from harness.commands import (
    CLANG,
    DBMBPF,
    DRIVERS,
    PROGRAMS,
    build,
    compile_to,
    error_of,
    record,
    report,
    run,
    write,
)
from harness.live import Collector, Puppet, stopped

pytestmark = pytest.mark.modules("annotated")

TRACE = "--dbmbpf=trace"
LINKINGS = ["-pie", "-fPIC -shared", "-fno-plt", "-fPIC -shared -fno-plt", "-fno-pic -no-pie"]
EXACT = [f"exact/{path.name}" for path in sorted((PROGRAMS / "exact").iterdir())]
COLUMNS = [
    "instructions",
    "loads",
    "stores",
    "read_bytes",
    "written_bytes",
    "copy_read_bytes",
    "copy_written_bytes",
]
CELLS = 1000  # as in addresses.c
ROUNDS = 200


def traced(source, flags="-O2", *arguments, options=(), status=0):
    if "-shared" in flags:
        library = compile_to(
            "library.so",
            DRIVERS[Path(source).suffix],
            PROGRAMS / source,
            TRACE,
            *flags.split(),
            "-Wl,-soname,library.so",
        )
        program = build("host.c", library, "-Wl,-rpath,$ORIGIN", compilers=CLANG)
    else:
        program = build(source, TRACE, *flags.split())
    return record(program, *arguments, options=["--trace", *options], status=status).stdout.splitlines()


def scenario(name, flags="-O2", options=("--all-code",), status=0):
    """The ranges that it watches, and the lines that it expects for those."""
    printed = traced("addresses.c", flags, name, options=options, status=status)
    spans = [line.split()[1:] for line in printed if line.startswith("watch")]
    watched = [range(int(start, 16), int(start, 16) + int(size)) for start, size in spans]
    return watched, [line for line in printed if not line.startswith("watch")]


def trace(*options):
    return run(DBMBPF, "trace", *options).stdout.splitlines()


def within(watched, lines):
    return [
        line
        for line in lines
        if line[0] in "LSRW" and any(int(line.split()[1], 16) in span for span in watched)
    ]


def sweep(span, count):
    return [f"S {span.start + 8 * i:#x} 8" for i in range(count)]


def remarks():
    return run(DBMBPF, "trace", "-o", os.devnull).stderr


def assert_complete():
    assert re.fullmatch(r"dbmbpf: The trace has all that was counted: [1-9].*\n", remarks())


def sums_of(lines):
    sums = collections.Counter()
    for letter, _, size, *repeats in (line.split() for line in lines if line[0] != "#"):
        count = int(*repeats) if repeats else 1
        sums[letter] += count
        sums[letter, "bytes"] += count * int(size)
    return sums


def counted():
    rows = report("function")
    return {name: sum(int(row[name]) for row in rows) for name in COLUMNS}


def cases():
    """Every program at each level, and the ways to link in turn."""
    for index, (source, level) in enumerate(itertools.product(EXACT, ["-O0", "-O2", "-O3"])):
        yield source, f"{level} {LINKINGS[index % len(LINKINGS)]}"
    for level, linking in itertools.product(["-O0", "-Os"], LINKINGS):
        yield "copies.c", f"{level} {linking}"


@pytest.mark.parametrize(("source", "flags"), list(cases()))
def test_trace_has_what_was_counted(source, flags):
    traced(source, flags, status=None)
    assert_complete()


@pytest.mark.parametrize("source", ["copies.c", "exact/exceptions.cpp"])
def test_text_adds_up_to_the_report(source):
    traced(source, "-Os")
    sums = sums_of(trace())
    keys = ["I", "L", "S", *((letter, "bytes") for letter in "LSRW")]
    assert {name: sums[key] for name, key in zip(COLUMNS, keys, strict=True)} == counted()


@pytest.mark.parametrize("flags", ["-O0", "-O3 -fno-plt", "-Os -fno-pic -no-pie", "-O2 -fPIC -shared"])
@pytest.mark.parametrize("name", ["places", "ranges"])
def test_addresses(name, flags):
    watched, expected = scenario(name, flags)
    lines = within(watched, trace())
    assert expected
    # Other frames lie in the watched part of the stack, before and after.
    assert lines == expected if name == "ranges" else is_among(expected, lines)
    assert_complete()


def is_among(expected, lines):
    rest = iter(lines)
    return all(line in rest for line in expected)


def test_unknown_address_is_marked_and_counted():
    scenario("hidden")
    assert [line for line in trace() if "?" in line] == ["L ? 8", "S ? 8"]
    assert re.search(r"address is not known.*: 2\.", remarks())


def test_gather_is_unknown():
    if not machine.has_avx2():
        pytest.skip("needs a processor with AVX2")
    source = """#include <immintrin.h>
        int table[8];
        volatile __m256i where, result;
        int main(void) { result = _mm256_i32gather_epi32(table, where, 4); }"""
    traced(write("gather.c", source), "-O2 -march=haswell -mtune=skylake")
    assert len([line for line in trace() if line.startswith("L ?")]) == 1


@pytest.mark.parametrize(
    ("recorded", "chosen", "counts"),
    [
        ([], [], [20, 300, 4]),
        (["--all-code"], [], [1, 20, 300, 4]),
        (["--region", "inner"], [], [300]),
        ([], ["--region", "outer"], [20, 300]),
        (["--all-code"], ["--region", "inner", "--region", "last"], [300, 4]),
    ],
)
def test_regions(recorded, chosen, counts):
    watched, _ = scenario("regions", options=recorded)
    lines = trace(*chosen)
    assert within(watched, lines) == [line for count in counts for line in sweep(watched[0], count)]
    assert "# region inner" in lines
    assert_complete()


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_signal_handlers_leave_addresses_right(flags):
    watched, _ = scenario("interrupted", flags)
    stores = within(watched, trace())
    assert stores == sweep(watched[0], CELLS) * 100
    assert_complete()


def test_signals_in_markers_and_the_runtime():
    traced("interrupted.c")
    assert_complete()


def test_threads_and_children_take_turns_in_order():
    watched, _ = scenario("turns")
    lines = trace()
    assert within(watched, lines) == sweep(watched[0], 400)
    assert len({line for line in lines if line.startswith("# thread")}) == 3
    assert_complete()


def test_library_that_comes_back_elsewhere():
    source = write(
        "library.c", "static long cell; long *touch(void) { *(volatile long *)&cell = 1; return &cell; }"
    )
    compile_to("library.so", DRIVERS[".c"], source, TRACE, "-O2", "-fPIC", "-shared")
    watched, expected = scenario("reloaded")
    assert len(set(expected)) > 1
    assert is_among(expected, within(watched, trace()))
    assert_complete()


def test_killed_process_keeps_its_trace():
    watched, _ = scenario("killed", status=None)
    assert within(watched, trace()) == sweep(watched[0], CELLS) * ROUNDS


def test_windows():
    watched, _ = scenario("lengthy", options=["--all-code", "--trace-window", "10k:40k"])
    lines = trace()
    windows = "\n".join(lines).split("# gap window\n")
    assert len(windows) > 5
    for window in windows[1:-1]:
        stores = within(watched, window.splitlines())
        assert "\n".join(stores) in "\n".join(sweep(watched[0], CELLS) * 12)
        assert sums_of(window.splitlines())["I"] == pytest.approx(10_000, rel=0.1)
    assert f"instructions {sums_of(lines)['I']} of {counted()['instructions']}" in remarks()
    assert "with --trace-window 10k:40k" in remarks()


def test_simpoints():
    points = write("run.simpoints", "2 0\n7 1\n")
    scenario("lengthy", options=["--all-code", "--simpoints", points, "--interval", "20k"])
    lines = trace()
    assert lines.count("# gap window") == 2
    assert sums_of(lines)["I"] == pytest.approx(40_000, rel=0.05)


def test_code_of_other_builds_is_said_to_be_missing():
    source = write("plain.c", "volatile int sink; void plain(void) { sink = 1; }")
    plain = compile_to("plain.o", DRIVERS[".c"], source, "-O2", "-c")
    main = write("main.c", "void plain(void); int main(void) { plain(); plain(); }")
    record(build(main, TRACE, "-O2", plain), options=["--trace"])
    assert "not built with --dbmbpf=trace: 4." in remarks()
    assert "could not be decoded" not in remarks()


@pytest.mark.privileged
def test_attached_process_leaves_a_gap(processes):
    puppet = Puppet(processes, build("puppet.c", TRACE, "-O2"))
    with Collector(processes, puppet.pid, "--trace", "--all-code") as collector:
        puppet.ask("spend", 10)
        with stopped(collector.process):
            puppet.ask("spend", 2_000_000)
    said = remarks()
    assert "did not keep up: 1." in said
    assert "% of the instructions counted" in said
    assert not re.search("could not be decoded|may be wrong", said)


def test_drmemtrace():
    read, written, instruction, thread, thread_exit, header, footer = 0, 1, range(10, 17), 22, 23, 25, 26
    watched, _ = scenario("turns")
    run(DBMBPF, "trace", "--format", "drmemtrace", "-o", "traces")
    files = [list(struct.iter_unpack("<HHQ", path.read_bytes())) for path in Path("traces").iterdir()]
    assert len(files) == 3
    for entries in files:
        assert [entries[i][0] for i in (0, 3, -2, -1)] == [header, thread, thread_exit, footer]
    entries = [entry for entries in files for entry in entries]
    kinds, sums = collections.Counter(entry[0] for entry in entries), sums_of(trace())
    assert (kinds[read], kinds[written]) == (sums["L"], sums["S"])
    assert sum(kinds[kind] for kind in instruction) == sums["I"] + sums["N"]
    stores = sorted(address for kind, _, address in entries if kind == written and address in watched[0])
    assert stores == list(watched[0][:3200:8])
    assert "is not empty" in error_of(DBMBPF, "trace", "--format", "drmemtrace", "-o", "traces")


def test_errors():
    scenario("regions")
    assert "no region 'nowhere'" in error_of(DBMBPF, "trace", "--region", "nowhere")
    assert "give -o FOLDER" in error_of(DBMBPF, "trace", "--format", "drmemtrace")
    assert "would destroy" in error_of(DBMBPF, "trace", "-o", "dbmbpf.data")
    record("./program", "regions")
    assert "--trace" in error_of(DBMBPF, "trace")
