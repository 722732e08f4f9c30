"""What the collector adds to a translated process's counts: ticks, events, intervals, commits and names."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness.commands import DBMBPF, GCC, all_rows, build, column, launcher, record, run, spent, write
from harness.live import Puppet, wait_until
from harness.recordings import query
from harness.scenes import assert_whole, column_so_far, puppet_with

pytestmark = pytest.mark.modules("all")


def sorter(processes, *options):
    return Puppet(processes, puppet_with("library_work.c"), launcher(*options))


@pytest.mark.privileged
@pytest.mark.kernel
def test_ticks_go_to_the_region_function_and_block_that_ran(processes):
    puppet = sorter(processes)
    end = puppet.cpu_seconds() + 0.5  # about 50 ticks
    puppet.repeat_until(lambda: puppet.cpu_seconds() >= end, "sort", 200)
    puppet.finish()
    assert_whole()
    ticked = [row for row in all_rows("region,function") if float(row["ticks"] or 0)]
    counted = [row for row in ticked if row["basis"] == "counted"]
    assert {row["region"] for row in counted} == {"sort"}
    assert any("libc" in row["module"] for row in counted)
    assert {row["function"] for row in ticked if row not in counted} <= {"(kernel)", "(dbmbpf's runtime)"}
    assert all(int(row["executions"]) for row in all_rows("block") if float(row["ticks"] or 0))


@pytest.mark.privileged
def test_events_in_a_library_go_to_the_region_that_called_it(processes):
    puppet = sorter(processes, "-e", "page-faults")
    puppet.ask("touch", 3000)
    puppet.finish()
    assert 3000 <= column("event_page_faults", "region")["touch"] < 3100  # twins and counters add a few


def test_a_killed_collector_leaves_its_last_commit(processes):
    puppet = sorter(processes)
    puppet.ask("work", 7)
    wait_until(lambda: column_so_far("entries").get("work") == 7, puppet.process)
    puppet.process.kill()
    puppet.process.wait()
    puppet.ask("work", 1)
    assert spent("function")["spend"] == 70


def test_intervals_add_up_although_signals_move_functions_to_later_parts(processes):
    puppet = sorter(processes, "--interval", "100k")
    entries = 0
    while entries < 2 or len(query("SELECT id FROM modules WHERE path LIKE '%libc.so%'")) < 2:
        entries += 1
        puppet.ask("sort-under-signals", 100)
        wait_until(lambda n=entries: column_so_far("entries").get("sort") == n, puppet.process)
    puppet.finish()
    assert_whole()
    lines = run(DBMBPF, "bbv").stdout.splitlines()
    assert len(lines) > 2
    total = sum(int(count) for line in lines for count in re.findall(r":\d+:(\d+)", line))
    assert total == column("instructions", "region")["sort"]


def test_rotated_files_add_up(processes):
    puppet = sorter(processes, "--rotate", "0.1")
    for files in (1, 2):
        puppet.ask("sort", 3)
        wait_until(lambda n=files: len(list(Path().glob("dbmbpf.data.2*"))) >= n, puppet.process)
    puppet.finish()
    paths = [path for path in Path().glob("dbmbpf.data*") if path.suffix != ".old"]
    assert sum(column("calls", "function", path).get("qsort", 0) for path in paths) == 6


def test_debuginfod_names_stripped_code():
    source = write("hidden.c", "static int hidden(void) { return 0; }\nint main(void) { return hidden(); }\n")
    program = build(source, "-O0", "-g", "-Wl,--build-id=0x12345678", compilers=GCC)
    served = Path("server/buildid/12345678").resolve()
    served.mkdir(parents=True)
    shutil.copy(program, served / "debuginfo")
    run("strip", program)
    settings = {"DEBUGINFOD_URLS": "", "DEBUGINFOD_CACHE_PATH": str(Path("downloads").resolve())}
    record(program, env=os.environ | settings)
    assert "hidden" not in column("calls", "function")
    record(program, env=os.environ | settings | {"DEBUGINFOD_URLS": served.parents[1].as_uri()})
    assert column("calls", "function")["hidden"] == 1
    assert column("instructions", "line")[f"{source}:1"] > 0


def test_a_program_with_several_very_large_libraries():
    record("clang-15", "--version")
    assert_whole()
    assert any("libLLVM" in module for module in column("instructions", "module"))
