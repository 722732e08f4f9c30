"""Basic block vectors add up to the report, and those of a --dbmbpf=bbv build are even and repeatable."""

import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import machine
from harness.commands import (
    DBMBPF,
    PROGRAMS,
    build,
    column,
    error_of,
    launcher,
    library_of,
    parse_csv,
    record,
    report,
    run,
    write,
)
from harness.live import Puppet
from harness.scenes import plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

BBV = "--dbmbpf=bbv"
LENGTH = 10_000
INTERVAL = ["--interval", "10k"]
MAX_LATE = 1000
ROUNDS = 20_000  # of each phase in phases.c


def parse(text):
    """A dictionary from id to instructions for each line."""
    assert re.fullmatch(r"(T(:[1-9]\d*:[1-9]\d* )+\n)+", text)
    lines = [re.findall(r":(\d+):(\d+)", line) for line in text.splitlines()]
    return [{int(number): int(count) for number, count in line} for line in lines]


def lengths(vectors):
    return [sum(vector.values()) for vector in vectors]


class Export:
    """What `dbmbpf bbv -o` wrote and said."""

    def __init__(self, *options, folder="out"):
        self.said = " ".join(run(DBMBPF, "bbv", "-o", folder, *options).stdout.split())
        self.bytes = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        self.files = {name: parse(text.decode()) for name, text in self.bytes.items() if name.endswith(".bb")}
        self.blocks = {int(row["id"]): row for row in parse_csv(self.bytes["blocks.csv"].decode())}
        self.totals = Counter()
        for vectors in self.files.values():
            for vector in vectors:
                self.totals.update(vector)
        assert sorted(self.totals) == list(self.blocks) == list(range(1, len(self.blocks) + 1))

    def by_block(self):
        return {(row["module"], row["offset"]): self.totals[number] for number, row in self.blocks.items()}

    def assert_adds_up(self):
        rows = [row for row in report("block") if int(row["instructions"])]
        assert self.by_block() == {
            (Path(row["module"]).name, row["address"]): int(row["instructions"]) for row in rows
        }
        if "global.bb" not in self.files:
            sums = [sum(lengths(vectors)) for vectors in self.files.values()]
            assert sorted(sums) == sorted(column("instructions", "thread").values())

    def assert_even(self):
        for vectors in self.files.values():
            *full, last = lengths(vectors)
            assert [length for length in full if not LENGTH <= length <= LENGTH + MAX_LATE] == []
            assert last <= LENGTH + MAX_LATE
        assert "cut by instruction count" in self.said
        assert "cut by ticks" not in self.said
        assert "instructions longer" not in self.said


def phases(*flags):
    return build("phases.c", "-O2", "-g", BBV, *flags)


@pytest.mark.parametrize("source", sorted(path.name for path in (PROGRAMS / "exact").iterdir()))
def test_program(source):
    program = build(f"exact/{source}", "-O2", BBV)
    dormant = run(program, status=None)
    assert record(program, options=INTERVAL, status=dormant.returncode).stdout == dormant.stdout
    export = Export()
    export.assert_adds_up()
    export.assert_even()


def test_phases_of_known_length():
    record(phases(), options=INTERVAL)
    export = Export()
    export.assert_even()
    (first, _), (second, _) = sorted(export.totals.most_common(2), key=lambda pair: pair[1])
    for number, name, size in [(first, "first", 8), (second, "second", 18)]:
        block = export.blocks[number]
        assert (block["module"], block["function"], int(block["instructions"])) == ("program", name, size)
        assert block["file"].endswith("phases.c")
        assert f"PHASE({name}," in (PROGRAMS / "phases.c").read_text().splitlines()[int(block["line"]) - 1]
        assert export.totals[number] == ROUNDS * size

    vectors = export.files["thread-1.bb"]
    story = "".join("-12b"[(first in vector) + 2 * (second in vector)] for vector in vectors)
    assert re.fullmatch("1{18,20}b?2{36,40}-?", story)
    # Nothing else of a function shows while it is in its loop.
    for number, size, inside in [(first, 8, vectors[1:17]), (second, 18, vectors[21:-2])]:
        assert all(list(vector) == [number, number + 1] for vector in inside)
        assert all(abs(vector[number] / size - vector[number + 1] / 2) <= 1 for vector in inside)


def test_a_long_rep_instruction_is_reported():
    body = 'char *to = bytes; long n = sizeof bytes; __asm__ volatile("rep stosb" : "+D"(to), "+c"(n));'
    source = write(
        "rep.c", f"char bytes[50000]; int main(void) {{ {body} for (volatile int i = 9999; i--;); }}"
    )
    record(build(source, "-O2", BBV), options=INTERVAL)
    export = Export()
    export.assert_adds_up()
    assert 50_000 < lengths(export.files["thread-1.bb"])[0] < 50_000 + MAX_LATE
    assert "or over 1000 instructions longer: 1," in export.said


def test_the_same_run_gives_the_same_bytes():
    program = phases()
    exports = []
    for folder in "ab":
        record(program, 3, options=INTERVAL)
        exports.append(Export(folder=folder))
    assert exports[0].bytes == exports[1].bytes
    sums = [sum(lengths(exports[0].files[f"thread-{number}.bb"])) for number in range(1, 5)]
    assert [total // ROUNDS for total in sums] == [30, 50, 70, 90]
    exports[1].assert_adds_up()
    exports[1].assert_even()


def test_all_threads_together():
    record(phases(), 3, options=INTERVAL)
    export = Export("--global")
    export.assert_adds_up()
    assert list(export.files) == ["global.bb"]
    assert all(length >= LENGTH for length in lengths(export.files["global.bb"])[:-1])
    assert len(export.files["global.bb"]) > 50
    assert run(DBMBPF, "bbv", "--global").stdout.encode() == export.bytes["global.bb"]
    assert re.search("4 threads.*-o DIR.*--global", error_of(DBMBPF, "bbv"))


def test_standard_output():
    record(phases(), options=INTERVAL)
    expected = Export().bytes["thread-1.bb"].decode()
    for options in [[], ["-o", "-"], ["--global"]]:
        done = run(DBMBPF, "bbv", *options)
        assert done.stdout == expected
        assert "counts are exact" in done.stderr
    assert "No space" in error_of("sh", "-c", '"$0" bbv >/dev/full', DBMBPF)


def test_a_region():
    program = phases("-DMARKED")
    record(program, options=INTERVAL)
    export = Export("--region", "second")
    assert export.totals.total() == column("instructions", "region")["second"]
    assert {row["function"] for row in export.blocks.values()} == {"second"}
    assert "it has first, second" in error_of(DBMBPF, "bbv", "--region", "third")

    record(program, options=[*INTERVAL, "--region", "second"])
    alone = Export()
    alone.assert_even()
    assert alone.by_block() == export.by_block()


def test_threads_and_children(recorded):
    with recorded(build("puppet.c", "-O2", BBV), *INTERVAL) as puppet:
        puppet.ask("start-helper")
        for command in ["work", "work-in-child", "work-in-helper", "work-in-new-thread", "work"]:
            puppet.ask(command, 1000)
    export = Export()
    export.assert_adds_up()
    export.assert_even()
    assert len(export.files) == 4
    assert all(len(vectors) > 5 for vectors in export.files.values())


def test_ids_do_not_depend_on_the_order_of_loading(processes):
    program, libraries = puppet_with("loader.c", BBV), [plugin(name, BBV) for name in "ab"]
    exports = []
    for order in [libraries, libraries[::-1]]:
        puppet = Puppet(processes, program, launcher(*INTERVAL))
        for library in order:
            puppet.ask("load", library)
            puppet.ask("call", 10_000)
        puppet.finish()
        exports.append(Export())
        exports[-1].assert_adds_up()
        exports[-1].assert_even()
    assert exports[0].blocks == exports[1].blocks
    assert {row["module"] for row in exports[0].blocks.values()} == {"a.so", "b.so"}


def test_a_linked_library():
    default_host = phases("-fPIC", "-shared")
    record(default_host, options=INTERVAL)
    mixed = Export()
    mixed.assert_adds_up()
    assert "cut by ticks" in mixed.said

    host = build("host.c", "-O2", BBV, library_of(default_host), "-Wl,-rpath,$ORIGIN", name="host")
    record(host, options=INTERVAL)
    export = Export()
    export.assert_adds_up()
    export.assert_even()
    assert export.by_block() == mixed.by_block()


def work_until_cut_by(cause, puppet, *command):
    """Repeats the command until the recording has a few intervals that were cut for that cause."""
    while True:
        puppet.ask(*command)
        done = run(DBMBPF, "bbv", status=None)
        if (found := re.search(rf"cut by {cause}.*?: (\d+)", done.stderr)) and int(found[1]) > 3:
            return


def test_ticks_cut_a_default_build(recorded):
    with recorded(build("puppet.c"), *INTERVAL) as puppet:
        work_until_cut_by("ticks", puppet, "work", 1000)
    export = Export()
    export.assert_adds_up()
    *full, _ = lengths(export.files["thread-1.bb"])
    assert len(full) >= 2
    assert min(full) >= LENGTH
    assert "cut by instruction count" not in export.said


def test_ticks_take_over_when_a_default_library_is_loaded(recorded):
    program, library = puppet_with("loader.c", BBV), plugin("default")
    with recorded(program, *INTERVAL) as puppet:
        work_until_cut_by("instruction count", puppet, "work", 1000)
        puppet.ask("load", library)
        work_until_cut_by("ticks", puppet, "call", 10_000)
    export = Export()
    export.assert_adds_up()
    assert "cut by instruction count" in export.said
    assert all(LENGTH <= length <= LENGTH + MAX_LATE for length in lengths(export.files["thread-1.bb"])[:3])


def test_a_killed_process(processes):
    puppet = Puppet(processes, build("puppet.c", "-O2", BBV), launcher(*INTERVAL))
    puppet.ask("work", 1000)
    os.kill(puppet.pid, signal.SIGKILL)
    puppet.process.wait()
    export = Export()
    export.assert_adds_up()
    export.assert_even()
    assert len(export.files["thread-1.bb"]) > 5


def test_without_privileges(public_dbmbpf):
    user = [*machine.as_ordinary_user(), public_dbmbpf]
    run(*user, "record", *INTERVAL, "--", phases())
    export = Export()
    export.assert_adds_up()
    export.assert_even()
    assert run(*user, "bbv").stdout.encode() == export.bytes["thread-1.bb"]


def test_more_threads_than_descriptors(recorded):
    with recorded(build("puppet.c", "-O2", BBV), *INTERVAL) as puppet:
        for _ in range(40):
            puppet.ask("work-in-child", 200)
    run("prlimit", "--nofile=16", DBMBPF, "bbv", "-o", "out")
    assert len(list(Path("out").glob("*.bb"))) == 40


def test_only_an_earlier_runs_files_are_replaced():
    program = phases()
    record(program, 2, options=INTERVAL)
    assert len(Export().files) == 3
    Path("out/notes.txt").write_text("mine")
    record(program, options=INTERVAL)
    before = Export().bytes
    assert sorted(before) == ["blocks.csv", "notes.txt", "thread-1.bb"]

    for name in ["thread-7.bb", "blocks.csv"]:
        Path("out", name).write_text("mine")
        before[name] = b"mine"
        assert f"{name} is in the way" in error_of(DBMBPF, "bbv", "-o", "out")
        assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_failure_leaves_the_earlier_files():
    record(phases(), options=INTERVAL)
    before = Export().bytes
    assert "too large" in error_of(
        "sh", "-c", 'trap "" XFSZ; prlimit --fsize=100 "$0" bbv --global -o out', DBMBPF
    )
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_closed_pipe_is_no_failure():
    record(phases(), options=INTERVAL)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([DBMBPF, "bbv"], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_bad_arguments():
    program = phases("-DMARKED")
    assert "no such file" in error_of(DBMBPF, "bbv")
    for value in ["0", "", "ten", "-5", "10x", "99999999999999999999"]:
        assert "--interval" in error_of(DBMBPF, "record", "--interval", value, "--", program)
    record(program, options=["--every", "2"])
    assert "no intervals" in error_of(DBMBPF, "bbv", "-o", "out")
    record(build("puppet.c", "-O2", BBV, name="idle"))
    assert "no instructions were counted" in error_of(DBMBPF, "bbv", "-o", "out")
    assert not Path("out").exists()
    record(program)
    assert "is a second" in error_of(DBMBPF, "bbv", "dbmbpf.data", "more")
    assert "takes a folder" in error_of(DBMBPF, "bbv", "-o", "dbmbpf.data")
    assert len(Export().files["thread-1.bb"]) == 1
