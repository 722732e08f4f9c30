"""A damaged recording never gives other figures as exact, and a damaged part costs only its own rows."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from harness.commands import DBMBPF, build, document, error_of, record, report, run, spent
from harness.recordings import alter, damage
from harness.scenes import plugin, spending

pytestmark = pytest.mark.modules("annotated")

MAIN = """long plugin_spend(long);
    int main(int count, char **words) {
        DBMBPF_BEGIN("own"); spend(count * 100); DBMBPF_END("own");
        DBMBPF_BEGIN("calls"); plugin_spend(7); DBMBPF_END("calls");
    }"""
FIRST = "(SELECT id FROM processes ORDER BY pid LIMIT 1)"
FIRST_THREAD = f"(SELECT id FROM threads WHERE process = {FIRST})"
LIBRARY = "(SELECT id FROM modules WHERE path LIKE '%.so')"


def record_two_processes(*flags, options=()):
    """The first spends 100 in its own code, the second 200, and each 10 in the library."""
    library = plugin("library", "-g", "-Wl,-soname,library.so", *flags)
    build(spending("main.c", MAIN), "-O2", "-g", *flags, library, "-Wl,-rpath,$ORIGIN")
    record("sh", "-c", "./program; ./program more", options=options)


def rows(by, *keys):
    """(What it spent, whether it is exact), for the rows that spent something."""
    found = [row for row in document("report", "--by", by)["rows"] if row["indirect_call"]]
    return {
        Path(str(row[keys[0] if keys else by])).name: (row["indirect_call"], row["counted_exactly"])
        for row in found
    }


def flip(data, offset, draw):
    return data[:offset] + bytes([data[offset] ^ 1 << draw.randrange(8)]) + data[offset + 1 :]


def notices():
    whole = document("report")
    assert not whole["recording"]["counted_exactly"]
    return " ".join(notice["text"] for notice in whole["notices"])


@pytest.mark.parametrize("merged", [False, True], ids=["alone", "merged"])
@pytest.mark.parametrize(
    ("change", "column"), [(damage, "notes"), (damage, "code"), (damage, "lines"), (alter, "notes")]
)
def test_a_damaged_module_costs_only_its_own_rows(change, column, merged):
    record_two_processes()
    change("dbmbpf.data", f"UPDATE contents SET {column} = substr({column}, 1, 20) WHERE module = {LIBRARY}")
    if merged:
        run(DBMBPF, "merge", "dbmbpf.data")
    assert rows("function", "module") == {"program": (300, True)}
    assert rows("region") == {"own": (300, True)}
    assert [row["counted_exactly"] for row in report("region") if row["region"] == "calls"] == ["false"]
    assert {row["counted_exactly"] for row in report("line")} == {"false"}
    assert "library.so" in notices()
    for form in ("html", "callgrind", "pprof", "perfetto", "zray"):
        run(DBMBPF, "report", "--format", form, "-o", "out")
    run(DBMBPF, "diff", "dbmbpf.data", "dbmbpf.data", "--fail-above", "bytes=5%", status=2)


@pytest.mark.parametrize("section", [".note.dbmbpf", ".note.dbmbpf.module"])
def test_a_bit_flipped_in_a_library_before_recording_costs_only_its_rows(section):
    record_two_processes()
    library = Path("library.so")
    sound = library.read_bytes()
    with library.open("rb") as file:
        header = ELFFile(file).get_section_by_name(section).header
    draw = random.Random(1)
    for offset in draw.sample(range(header.sh_offset, header.sh_offset + header.sh_size), 8):
        library.write_bytes(flip(sound, offset, draw))
        record("./program")
        assert {module: units for module, (units, _) in rows("function", "module").items()} == {
            "program": 100
        }
        assert "library.so" in notices()


def test_merge_takes_a_sound_copy_of_a_damaged_module():
    record_two_processes()
    Path("dbmbpf.data").rename("first")
    record("./program", options=("-o", "second"))
    damage("first", f"UPDATE contents SET code = zeroblob(length(code)) WHERE module = {LIBRARY}")
    run(DBMBPF, "merge", "first", "second")
    assert rows("function", "module") == {"program": (400, True), "library.so": (30, True)}


@pytest.mark.parametrize("merged", [False, True], ids=["alone", "merged"])
@pytest.mark.parametrize(
    "change",
    [
        f"UPDATE processes SET whole = 1 WHERE id = {FIRST}",
        f"UPDATE threads SET process = 9 WHERE process = {FIRST}",
        f"UPDATE sets SET entries = entries + 1 WHERE thread = {FIRST_THREAD}",
        f"DELETE FROM counters WHERE set_id IN (SELECT id FROM sets WHERE thread = {FIRST_THREAD})",
    ],
    ids=["process", "thread", "sets", "counters"],
)
def test_a_damaged_process_costs_only_its_own_rows(change, merged):
    record_two_processes()
    damage("dbmbpf.data", change)
    if merged:
        run(DBMBPF, "merge", "dbmbpf.data")
    assert list(rows("process").values()) == [(210, True)]
    assert rows("region")["own"] == (200, False)
    assert "do not match their checksums" in notices()


def test_the_trace_of_a_sound_process_can_still_be_read():
    record_two_processes("--dbmbpf=trace", options=["--trace"])
    whole = {row["process"]: row["instructions"] for row in document("cachesim", "--by", "process")["rows"]}
    damage("dbmbpf.data", f"UPDATE processes SET name = 'other' WHERE id = {FIRST}")
    found = document("cachesim", "--by", "process")
    (row,) = found["rows"]
    assert row["instructions"] == whole[row["process"]] == max(whole.values())
    assert not found["recording"]["counted_exactly"]


def test_a_damaged_description_is_an_error():
    record_two_processes()
    damage("dbmbpf.data", "UPDATE info SET tsc_hz = tsc_hz + 1")
    assert "checksum" in error_of(DBMBPF, "report")


def test_a_vacuum_is_no_damage():
    record_two_processes()
    before = document("report")
    damage("dbmbpf.data", "VACUUM")
    assert document("report") == before


def test_both_formats_merge():
    record_two_processes()
    Path("dbmbpf.data").rename("new")
    run("tar", "-xf", Path(__file__).parent / "recordings/0.1.0.tar.xz", "./cti.data")
    run(DBMBPF, "merge", "cti.data", "new")
    assert spent() == spent("region", "cti.data") | spent("region", "new")
    assert document("report")["recording"]["counted_exactly"]


def used_bytes(path):
    """The offsets of the bytes that are not 0. Most of a small recording is unused space, or the views."""
    with closing(sqlite3.connect(path)) as database:
        for (view,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'view'").fetchall():
            database.executescript(f"DROP VIEW {view}; DROP TABLE IF EXISTS stored_{view}")
        database.execute("VACUUM")
    return [offset for offset, byte in enumerate(Path(path).read_bytes()) if byte]


@pytest.mark.parametrize(
    ("flags", "options", "command"),
    [
        ([], ["--all-code"], "report --by region,thread,function,line --format json"),
        ([], ["--cti"], "cti --by region,site --format json"),
        (["--dbmbpf=bbv"], ["--all-code", "--interval", "300"], "bbv --global"),
        (["--dbmbpf=trace"], ["--trace"], "trace"),
    ],
    ids=["report", "cti", "bbv", "trace"],
)
def test_no_flipped_bit_gives_other_figures_as_exact(flags, options, command):
    record_two_processes(*flags, options=options)
    offsets = used_bytes("dbmbpf.data")
    sound = Path("dbmbpf.data").read_bytes()
    right = run(DBMBPF, *command.split()).stdout
    draw, outcomes = random.Random(1), set()
    for offset in draw.sample(offsets, 150):
        Path("dbmbpf.data").write_bytes(flip(sound, offset, draw))
        done = run(DBMBPF, *command.split(), status=None, errors="replace")
        assert done.returncode in (0, 1), offset
        assert "CRITICAL" not in done.stderr, offset
        if done.returncode or done.stdout == right:
            outcomes.add("error" if done.returncode else "same")
        elif command.endswith("json"):
            found = json.loads(done.stdout)
            assert not found["recording"]["counted_exactly"], offset
            assert_exact_rows_are_right(found["rows"], json.loads(right)["rows"])
            outcomes.add("inexact")
        else:
            assert "Counts are not all exact" in done.stderr, offset
            outcomes.add("inexact")
    assert outcomes - {"same"}, "no flip was noticed"


def assert_exact_rows_are_right(found, right):
    def counts(row):
        return [
            row.get(name) for name in ("thread", "function", "line", "instructions", "bytes", "executions")
        ]

    assert all(counts(row) in map(counts, right) for row in found if row["counted_exactly"])
