"""A process or a file that is too much for the collector costs only its own rows, and the report says why."""

import os
import signal
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from harness.commands import CLANG, build, document, record, report, run, spent, write
from harness.live import Collector, Puppet, stopped, wait_until
from harness.scenes import (
    assert_whole,
    kilobytes,
    notices,
    object_of,
    plugin,
    puppet_with,
    report_so_far,
    so_far,
    spending,
)

pytestmark = pytest.mark.modules("annotated")

PT_NOTE = 4


def inflating_puppet(*flags):
    return build("puppet.c", "-O2", *flags, object_of("parts/inflated_arena.c", compilers=CLANG))


def end_child(puppet, child):
    os.kill(child, signal.SIGKILL)
    assert puppet.process.stdout.readline() == f"{signal.SIGKILL.value}\n"


@pytest.mark.slow
def test_arena_that_would_take_minutes_to_read(recorded):
    with recorded(inflating_puppet(), "--all-code") as puppet:
        puppet.ask("work", 1)
        child = puppet.ask("in-child")
        puppet.ask("work", 20)
        with stopped(recorded.collector):
            puppet.ask("overlap-sets")
            end_child(puppet, child)
            puppet.ask("work", 300)

        def report_with_the_parents_work():
            found = report_so_far("--by", "process")
            return any(row["indirect_call"] == 3010 for row in found["rows"]) and found

        # The parent's work is committed while the child is still being read, which takes many commits.
        assert "passed a limit" not in str(wait_until(report_with_the_parents_work, recorded.collector))
        assert kilobytes(recorded.collector.pid, "VmHWM") < 256 << 10
    assert spent("process")[str(puppet.pid)] == 3010
    assert "passed a limit of the collector" in notices("loss")
    assert "reading it took too long" in notices("loss")


def test_tables_of_targets_that_would_take_gigabytes(recorded):
    with recorded(inflating_puppet(), "--cti") as puppet:
        puppet.ask("work", 1)
        child = puppet.ask("in-child")
        puppet.ask("claim-full-tables")
        end_child(puppet, child)
        puppet.ask("work", 300)
        wait_until(lambda: ",3010," in so_far(), recorded.collector)
        assert kilobytes(recorded.collector.pid, "VmHWM") < 256 << 10
    assert spent("process")[str(puppet.pid)] == 3010
    assert "too much of the collector's memory" in str(document("cti")["notices"])


def test_trace_rings_that_claim_more_chunks_than_there_are_pages(recorded):
    with recorded(inflating_puppet("--dbmbpf=trace"), "--trace") as puppet:
        child = puppet.ask("in-child")
        puppet.ask("work", 1)
        puppet.ask("claim-full-rings")
        end_child(puppet, child)
        puppet.ask("work", 300)
    assert spent("process")[str(puppet.pid)] == 3000
    query = "SELECT count FROM losses WHERE name = 'trace_damaged'"
    assert int(run("sqlite3", "dbmbpf.data", query).stdout) > 16000


def test_process_that_is_read_over_several_rounds_is_counted_whole():
    """With 20,000 sets a snapshot takes longer than the collector gives one process in a round."""
    record(build("many_regions.c"), 10, 2000, 0)
    assert spent() == {f"r{i}": 30 for i in range(2000)}
    assert_whole()


def count_beside(recorded, library):
    """A child uses the library, and its parent a sound one. Leaves out constructors and destructors."""
    program, sound = puppet_with("loader.c"), plugin("sound", "-g")
    with recorded(program) as puppet:
        puppet.ask("work", 2)
        puppet.ask("in-child")
        puppet.ask("load", library)
        puppet.ask("call", 7)
        puppet.ask("leave")
        puppet.ask("load", sound)
        puppet.ask("call", 300)
        wait_until(lambda: "sound" in so_far(), recorded.collector)
        assert kilobytes(recorded.collector.pid, "VmHWM") < 128 << 10
    return {region: units for region, units in spent().items() if "-" not in region}


def test_line_table_that_would_take_gigabytes(recorded):
    """Each byte of its program adds a row, and forty million of them compress to a few pages."""
    library = plugin("bomb", "-gdwarf-4")
    with library.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".debug_line").data()
    [length] = struct.unpack_from("<I", table)
    rows = b"\x21" * 40_000_000
    Path("lines").write_bytes(struct.pack("<I", length + len(rows)) + table[4 : 4 + length] + rows)
    run("objcopy", "--update-section", ".debug_line=lines", library)
    run("objcopy", "--compress-debug-sections=zlib", library)
    assert library.stat().st_size < 1 << 20

    assert count_beside(recorded, library) == {"work": 20, "bomb": 7, "sound": 300}
    assert "lack their source lines" in notices()
    assert "bomb.so: " in notices()
    lines = {row["region"]: row["line"] for row in report("region,line") if int(row["indirect_call"])}
    assert "spend.h" in lines["sound"]
    assert_whole()


@pytest.mark.parametrize(
    ("size", "cause"), [(3 << 30, "GiB of notes and code"), (500 << 20, "reading it took more than")]
)
def test_notes_that_are_mostly_a_hole(recorded, size, cause):
    library = plugin("hollow")
    with library.open("r+b") as file:
        elf = ELFFile(file)
        [index] = [i for i, part in enumerate(elf.iter_segments()) if part["p_type"] == "PT_GNU_EH_FRAME"]
        file.seek(elf["e_phoff"] + index * elf["e_phentsize"])
        file.write(struct.pack("<IIQQQQQQ", PT_NOTE, 4, 1 << 20, 0, 0, size, 0, 4))
        file.truncate((1 << 20) + size)
    assert count_beside(recorded, library) == {"work": 20, "sound": 300}
    assert "hollow.so" in notices("loss")
    assert cause in notices("loss")


@pytest.mark.privileged
def test_process_claims_that_an_earlier_recording_kept_targets(processes):
    puppet = Puppet(processes, inflating_puppet())
    puppet.ask("claim-earlier-targets")
    with Collector(processes, puppet.pid):
        puppet.ask("work", 2)
    assert spent() == {"work": 20}
    assert_whole()


def test_sites_are_patched_over_several_slices(recorded):
    """The collector patches for 10 ms at a time, which is enough for some 4,000 sites."""
    sites = 20_000
    source = spending(
        "sites.c",
        "NOINLINE static void callee(void) { escape(0); }",
        "static void (*volatile pointer)(void) = callee;",
        *[f"NOINLINE static void part{i}(void) {{ {'pointer();' * 100} }}" for i in range(sites // 100)],
        "long perform_more(const char *command, const char *text, long number) {",
        '    DBMBPF_SCOPE("all");',
        *[f"    part{i}();" for i in range(sites // 100)],
        "    return 0;",
        "}",
    )
    program = build("puppet.c", source, "-O1")
    with recorded(program, "--cti") as puppet:
        puppet.ask("all")
    query = "SELECT count(DISTINCT site) FROM transfers GROUP BY target_address ORDER BY 1 DESC LIMIT 1"
    assert int(run("sqlite3", "dbmbpf.data", query).stdout) == sites
    assert not [notice for notice in document("cti")["notices"] if notice["kind"] == "loss"]


def test_sets_cost_what_ran_in_them_however_large_the_module_is():
    """Read in full, these 500 sets of 64 MiB would be far past the budget."""
    padding = write("padding.s", '.section dbmbpf_counters,"awR",@nobits\n.zero 64 << 20\n')
    record(build("many_regions.c", "-O2", padding, "-Wl,-z,noexecstack"), 1, 500, 0)
    assert spent() == {f"r{i}": 3 for i in range(500)}
    assert_whole()
