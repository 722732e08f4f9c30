"""`record --cti`: the branch targets that reach the recording, and the patches to the process's code."""

import re
from collections import Counter
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from harness import machine
from harness.commands import (
    CLANG,
    DBMBPF,
    PROGRAMS,
    build,
    error_of,
    launcher,
    parse_csv,
    record,
    report,
    run,
    spent,
    write,
)
from harness.live import Collector, Puppet, launch_with_duration, stopped, twin_addresses, wait_until
from harness.recordings import query
from harness.scenes import notices, object_of, plugin, puppet_with

pytestmark = pytest.mark.modules("annotated")

CTI = ["--cti"]
WHOLE = ["--cti", "--all-code"]
INDIRECT = ("indirect_call", "indirect_jump", "return")
MAX_PAIRS = 262144


def sites(by="site"):
    rows = parse_csv(run(DBMBPF, "cti", "--by", by, "--format", "csv").stdout)
    return [row for row in rows if row["kind"] in INDIRECT and int(row["executions"])]


def site_in(rows, function, kind="indirect_call"):
    (row,) = [row for row in rows if (row["function"], row["kind"]) == (function, kind)]
    return row


def figures(row):
    return int(row["executions"]), int(row["targets"]), int(row["repeats"])


def hottest(row):
    ranks = [key for key in row if re.fullmatch(r"target_\d+", key) and row[key]]
    return {row[rank]: int(row[f"{rank}_count"]) for rank in ranks}


def assert_all_kept(rows):
    assert rows
    assert [row for row in rows if row["traced"] != row["executions"]] == []
    assert query("SELECT * FROM transfers WHERE target_file IN ('[unknown code]', '[unknown file]')") == []
    assert notices("loss") == ""


def assert_no_twin_shows(module):
    with module.open("rb") as file:
        twins = ELFFile(file).get_section_by_name(".dbmbpf.text")
        start, end = twins["sh_addr"], twins["sh_addr"] + twins["sh_size"]
    ours = f"(target_module > 0 OR target_file = '{module}')"
    assert (
        query(f"SELECT * FROM transfers WHERE {ours} AND target_address BETWEEN {start} AND {end - 1}") == []
    )


def after_calls(program, function, callee):
    """The return addresses of a dormant function's direct calls, as objdump has them."""
    listing = run("objdump", "--no-show-raw-insn", f"--disassemble={function}", program).stdout
    return {int(address, 16) for address in re.findall(rf"call .*<{callee}>\n *(\w+):", listing)}


def assert_known_sites(stub=""):
    rows = sites()
    assert_all_kept(rows)
    for function, kind, expected in [
        ("one", "indirect_call", (600, 1, 599)),
        ("alternating", "indirect_call", (600, 2, 0)),
        ("in_runs", "indirect_call", (600, 2, 594)),
        ("many", "indirect_call", (10000, 5000, 0)),
        ("tail", "indirect_jump", (600, 2, 200)),
        ("by_table", "indirect_jump", (600, 6, 300)),
        ("by_label", "indirect_jump", (600, 3, 450)),
        ("pure", "return", (1800, 3, 0)),
    ]:
        assert figures(site_in(rows, function, kind)) == expected, function
    assert hottest(site_in(rows, "tail", "indirect_jump")) == {"left": 400, "right": 200}
    assert hottest(site_in(rows, "foreign")) == {f"getpid{stub}": 400, f"getppid{stub}": 200}
    assert site_in(rows, "generated")["target_1_module"] == "[anonymous code]"
    assert "libc" in site_in(rows, "compare", "return")["target_1_module"]


@pytest.mark.parametrize(
    "flags",
    [
        "-O2",
        "-O0 -fno-pic -no-pie",
        "-O2 -fno-plt -fcf-protection",
        "-O2 -fPIC -shared -fno-semantic-interposition",
        "-O2 --dbmbpf=bbv",
    ],
)
def test_known_targets_and_repeats(flags):
    program = build("targets.c", *flags.split())
    module = program.with_suffix(".so") if "-shared" in flags else program
    record(program, options=WHOLE)
    assert_known_sites(stub="@plt" if "-no-pie" in flags else "")
    assert_no_twin_shows(module)
    expected = after_calls(module, "thrice", "pure")
    assert len(expected) == 3
    assert expected <= {
        address for (address,) in query("SELECT target_address FROM transfers WHERE count = 600")
    }


def test_without_root(public_dbmbpf):
    run(*machine.as_ordinary_user(), public_dbmbpf, "record", *WHOLE, "--", build("targets.c"))
    assert_known_sites()


def test_virtual_calls():
    record(build("virtual_calls.cpp"), options=CTI)
    row = site_in(sites(), "ask")
    assert figures(row) == (60, 3, 30)
    assert sorted(hottest(row).values()) == [20, 20, 20]
    assert all("corners" in name for name in hottest(row))


def test_repeats_are_per_thread():
    record(build("targets.c"), "threads", options=WHOLE)
    assert figures(site_in(sites(), "shared")) == (200, 2, 198)


def test_targets_in_libc_have_their_public_names():
    record(build("targets.c", "-O2", "-fno-plt"), "threads", options=WHOLE)
    assert {"pthread_create", "pthread_join"} <= {row["target_1"] for row in sites()}


def test_each_region_has_its_own_targets():
    record(build("targets.c"), "regions", options=CTI)
    rows = [
        row for row in sites("region,site") if (row["function"], row["kind"]) == ("shared", "indirect_call")
    ]
    assert {row["region"]: hottest(row) for row in rows} == {
        "outer": {"left": 15, "right": 2},
        "inner": {"left": 5, "right": 2},
    }
    assert figures(site_in(sites(), "shared")) == (17, 2, 15)


def test_forked_child():
    record(build("targets.c"), "fork", options=WHOLE)
    row = site_in(sites(), "shared")
    assert figures(row) == (27, 2, 25)
    assert hottest(row) == {"left": 20, "right": 7}


def test_full_table_is_reported():
    record(build("targets.c"), "full", options=WHOLE)
    row = site_in(sites(), "many")
    assert int(row["executions"]) == 300000
    assert MAX_PAIRS - 10 < int(row["targets"]) == int(row["traced"]) <= MAX_PAIRS
    assert "table was full" in notices("loss")


@pytest.mark.parametrize("source", sorted(path.name for path in (PROGRAMS / "exact").iterdir()))
def test_program_runs_and_counts_the_same(source):
    def counts():
        return {row["function"]: (row["instructions"], row["return"]) for row in report("function")}

    program = build(f"exact/{source}", "-O2")
    expected = record(program, status=None)
    expected_counts = counts()
    assert record(program, options=CTI, status=expected.returncode).stdout == expected.stdout
    assert counts() == expected_counts
    assert_all_kept(sites())
    assert_no_twin_shows(program)


def calls_by_target_file():
    return Counter(
        {
            Path(row["target_1_module"]).name: int(row["target_1_count"])
            for row in sites()
            if (row["function"], row["kind"]) == ("spend", "indirect_call")
        }
    )


@pytest.mark.kernel
def test_plugins_in_turn_at_one_address(recorded):
    first, second = plugin("first"), plugin("other")
    with recorded(puppet_with("loader.c"), *CTI) as puppet:
        address = puppet.ask("load", first)
        puppet.ask("call", 10)
        puppet.ask("unload")
        assert puppet.ask("load", second) == address
        puppet.ask("call", 20)
        puppet.ask("unload")
    assert calls_by_target_file() == {"first.so": 13, "other.so": 23}
    assert_all_kept(sites())


def test_plain_library_in_the_place_of_an_annotated_one(recorded):
    first, second = plugin("first"), plugin("other", compilers=CLANG)
    with recorded(puppet_with("loader.c"), *WHOLE) as puppet:
        for library, calls in (first, 2), (second, 3):
            puppet.ask("load", library)
            for _ in range(calls):
                puppet.ask("call", 1)
            if library == first:
                puppet.ask("unload")
    assert query("SELECT sum(count) FROM transfers WHERE target_function = 'plugin_spend'") == [(3,)]


def test_plain_library_in_the_place_of_another_is_reported(processes):
    first, second = plugin("first", compilers=CLANG), plugin("other", compilers=CLANG)
    annotated = plugin("plugin")
    puppet = Puppet(processes, puppet_with("loader.c"), launcher(*WHOLE))
    address = puppet.ask("load", first)
    puppet.ask("load", annotated)  # at which the collector looks
    puppet.ask("unload")
    puppet.ask("unload")
    assert puppet.ask("load", second) == address
    puppet.finish()
    assert re.search(r"misnamed.*first\.so", notices("loss"))


def test_without_root_libraries_that_are_deleted_or_loaded_last(processes, public_dbmbpf):
    annotated, plain = plugin("plugin"), plugin("plain", compilers=CLANG)
    prefix = [*machine.as_ordinary_user(), public_dbmbpf, "record", *WHOLE, "--"]
    puppet = Puppet(processes, puppet_with("loader.c"), prefix)
    puppet.ask("load", annotated)
    annotated.unlink()
    puppet.ask("call", 5)
    puppet.ask("load", plain)
    puppet.ask("call", 5)
    puppet.finish()
    assert_all_kept(sites())
    assert query("SELECT target_file FROM transfers WHERE target_function = 'plugin_spend'") == [
        (str(plain),)
    ]


def patched_bytes(pid, module):
    """How many bytes of the twins differ from the file's, besides those under a uprobe."""
    twins = twin_addresses(module)
    maps = Path(f"/proc/{pid}/maps").read_text()
    base = int(re.search(rf"^(\w+)-.* {re.escape(str(module))}$", maps, re.M)[1], 16)
    with module.open("rb") as file, Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        original = ELFFile(file).get_section_by_name(".dbmbpf.text").data()
        memory.seek(base + twins.start)
        return sum(now not in (old, 0xCC) for old, now in zip(original, memory.read(len(twins)), strict=True))


@pytest.fixture
def loader(processes):
    """A running puppet with a library, and a function that tells for each whether it has patches."""
    program, library = puppet_with("loader.c"), plugin("plugin")
    puppet = Puppet(processes, program)
    puppet.ask("load", library)
    return puppet, lambda: [patched_bytes(puppet.pid, module) > 0 for module in (program, library)]


@pytest.mark.privileged
def test_attaching_again_and_again(processes, loader):
    puppet, patched = loader
    for options in CTI, [], CTI:
        with Collector(processes, puppet.pid, *options):
            puppet.ask("work", 3)
            puppet.ask("work-in-child", 2)
            puppet.ask("call", 7)
            assert patched() == [bool(options)] * 2
        assert patched() == [False, False]
        assert spent() == {"work": 50, "plugin": 7}
        if options:
            assert calls_by_target_file() == {"program": 50, "plugin.so": 7}
            assert_all_kept(sites())
        else:
            assert query("SELECT * FROM transfers") == []


@pytest.mark.privileged
def test_next_attach_removes_the_patches_of_a_killed_collector(processes, loader):
    puppet, patched = loader
    collector = Collector(processes, puppet.pid, *CTI)
    puppet.ask("call", 7)
    collector.kill()
    wait_until(lambda: not puppet.is_counting(), puppet.process)
    puppet.ask("work", 3)
    assert patched() == [True, True]
    with Collector(processes, puppet.pid):
        puppet.ask("call", 5)
        assert patched() == [False, False]
    assert spent() == {"plugin": 5}
    puppet.finish()


@pytest.mark.privileged
def test_program_started_under_an_attach(processes):
    program = build("targets.c")
    script = f"{build('puppet.c', name='puppet')} && exec {program}"
    shell = Puppet(processes, script, ["sh", "-c"])
    collector = Collector(processes, shell.process.pid, *WHOLE)
    shell.finish()
    assert collector.process.wait() == 0
    assert_known_sites()


@pytest.mark.privileged
def test_launch_removes_its_patches_from_a_process_that_goes_on(processes):
    program = build("puppet.c")
    puppet = launch_with_duration(processes, program, *WHOLE)
    wait_until(lambda: not puppet.is_counting() and not patched_bytes(puppet.pid, program), puppet.process)
    puppet.finish()
    assert query("SELECT * FROM transfers")


def test_library_that_ran_before_the_answer_is_reported(recorded):
    library = plugin("plugin")
    with recorded(puppet_with("loader.c"), *CTI) as puppet:
        puppet.ask("work", 1)
        with stopped(recorded.collector):
            puppet.ask("load", library)
            puppet.ask("call", 5)
    assert "before the collector answered" in notices("loss")


def test_damaged_table_is_reported():
    program = build("puppet.c", "-O2", object_of("parts/damage.c", compilers=CLANG))
    record(program, options=WHOLE, input="work 2\ndamage targets\n")
    assert "table of targets was overwritten" in notices("loss")
    assert spent()["work"] == 20


def test_code_that_is_not_what_its_note_says_is_left_alone():
    program = build("virtual_calls.cpp")
    listing = run("objdump", "--file-offsets", "--disassemble=ask.dbmbpf", program).stdout
    start, offset = re.search(r"^(\w+) <ask.dbmbpf> \(File Offset: (\w+)\)", listing, re.M).groups()
    call = re.search(r"^ *(\w+):.*call .*<__dbmbpf_return>", listing, re.M)[1]
    with program.open("r+b") as file:
        file.seek(int(call, 16) - int(start, 16) + int(offset, 16))
        file.write(b"\xcc")
    assert "the code of ask is not what its note says" in record(program, options=CTI, status=1).stderr


@pytest.mark.privileged
def test_attaches_amid_loading_and_unloading(processes):
    program, library = puppet_with("loader.c"), plugin("plugin")
    puppet = Puppet(processes, program)
    print("reload", 10**9, library, file=puppet.process.stdin, flush=True)
    for _ in range(3):
        Collector(processes, puppet.pid, *CTI).stop()
        assert puppet.process.poll() is None
        assert patched_bytes(puppet.pid, program) == 0


CLOSED_HOST = """
#include <dlfcn.h>
#include <sys/prctl.h>
int main(void) { return prctl(PR_SET_DUMPABLE, 0) || !dlopen("./plugin.so", RTLD_NOW); }
"""


def test_memory_that_cannot_be_opened(public_dbmbpf):
    plugin("plugin")
    host = build(write("host.c", CLOSED_HOST), compilers=CLANG, name="host")
    other = build("virtual_calls.cpp")
    prefix = [*machine.as_ordinary_user(), public_dbmbpf, "record", *CTI, "--"]
    assert "not dumpable" in error_of(*prefix, host)
    run(*prefix, "sh", "-c", f"{host} && {other}")
    assert "not dumpable" in notices("loss")
    assert figures(site_in(sites(), "ask")) == (60, 3, 30)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("--every 10", "leave out --every"), ("--mode sampled", "--mode exact")],
)
def test_samples_are_refused(options, remedy):
    assert remedy in error_of(DBMBPF, "record", *CTI, *options.split(), "--", "touch", "ran")
    assert not Path("ran").exists()


def test_notes_build_is_refused():
    done = record(build("exact/callbacks.c", "-O2", "--dbmbpf=notes"), options=CTI, status=1)
    assert "--dbmbpf=count" in done.stderr
    assert done.stdout == ""
