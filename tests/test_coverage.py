"""Which modules a recording counts, and what its report says of the code that it leaves out."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import machine
from harness.commands import (
    ALL_MODULES,
    ANNOTATED,
    DBMBPF,
    GCC,
    build,
    column,
    document,
    error_of,
    launcher,
    record,
    report,
    run,
    write,
)
from harness.live import Puppet
from harness.recordings import alter
from harness.scenes import notices, report_so_far

TIMES = 7  # as in coverage.c
STAYING = {"own call", "jump table", "not taken"}
CALLING = {"taken", "tail call", "no twin", "library"}
LEAVING = CALLING | {"pointer", "outer"}
NEEDS_BUILD = "needs a dbmbpf-cc build, while a plain 'dbmbpf record -- COMMAND' does not"


def annotated_program(optimization="-O2"):
    return build("coverage.c", optimization, "-g")


def plain_program():
    return build(write("plain.c", "int main(void) { return 0; }\n"), compilers=GCC, name="plain")


def facts(path="dbmbpf.data"):
    return document("report", path)["recording"]


def exactness(by):
    return {row[by]: row["exact"] == "true" for row in report(by)}


def opening():
    """The lines of a report between its title and its table."""
    lines = run(DBMBPF, "report", "-n", 1).stdout.partition("\n\n")[0].splitlines()
    return lines[next(i for i, line in enumerate(lines) if i and not line.startswith(" ")) :]


def opening_text():
    return " ".join(" ".join(opening()).split())


def record_without_ticks(*command, options=ANNOTATED):
    run(build("without_call.c", compilers=GCC, name="without_bpf"), *launcher(*options), *command)


# ---- The default ----


@pytest.mark.kernel
def test_a_launch_counts_all_modules_of_any_program():
    record(plain_program())

    assert (facts()["modules"], facts()["exact"]) == ("all", True)
    assert {"plain", "libc.so.6"} <= {Path(path).name for path in column("instructions", "module")}
    assert document("report")["notices"][0]["kind"] == "exact"


def test_every_counts_all_modules():
    record(annotated_program(), options=["--every", 2])
    assert (facts()["modules"], facts()["mode"]) == ("all", "every")


def test_a_region_includes_the_library_code_that_it_calls():
    record(annotated_program())

    assert exactness("region") == dict.fromkeys(STAYING | LEAVING, True)
    in_libc = {region for region, path in column("instructions", "region,module") if "libc.so" in path}
    assert in_libc == LEAVING - {"no twin"}


ANNOTATED_ONLY = [["--interval", "10k"], ["--cti"], ["--trace"]]


@pytest.mark.parametrize("options", ANNOTATED_ONLY, ids=lambda options: options[0])
def test_some_options_count_annotated_modules_only(options):
    program = build("coverage.c", "-O2", "--dbmbpf=trace")

    assert "cannot" not in record(program, options=options).stderr
    assert facts()["modules"] == "annotated"
    if "--interval" in options:
        assert "With --modules all, --interval needs no" in error_of(*launcher(*options), plain_program())
        return
    assert "leave out --modules all" in record(program, options=[*options, *ALL_MODULES], status=2).stderr
    assert f"{options[0]} {NEEDS_BUILD}" in error_of(*launcher(*options), plain_program())


def test_other_errors_say_what_needs_an_annotated_build():
    assert f"cachesim {NEEDS_BUILD}" in error_of(DBMBPF, "cachesim", "--", plain_program())
    assert f"--modules annotated {NEEDS_BUILD}" in error_of(*launcher(*ANNOTATED), plain_program())
    assert "'all' or 'annotated'" in record("true", options=["--modules", "some"], status=2).stderr


@pytest.mark.privileged
@pytest.mark.parametrize("command", ["record", "top"])
def test_an_attach_says_that_it_needs_an_annotated_build(processes, command):
    plain = processes.start("sleep", "infinity")
    assert f"an attach {NEEDS_BUILD}" in error_of(DBMBPF, command, "-p", plain.pid)


# ---- Where translation cannot start ----


def without_ptrace(action):
    return [build("without_call.c", "-DCALL=SYS_ptrace", f"-DACTION={action}", compilers=GCC, name="filter")]


def traced():
    machine.need("strace", "strace", "-f", "-o", "/dev/null", "true")
    return ["strace", "-f", "-o", "/dev/null"]


OBSTACLES = {
    "ptrace fails": (lambda: without_ptrace("SECCOMP_RET_ERRNO|EPERM"), "ptrace is forbidden"),
    "ptrace kills": (lambda: without_ptrace("SECCOMP_RET_KILL_PROCESS"), "seccomp filter"),
    "traced": (traced, "another tracer"),
    "address space": (lambda: ["prlimit", f"--as={8 << 30}"], "ulimit -v"),
    "file size": (lambda: ["prlimit", f"--fsize={100 << 20}"], "ulimit -f"),
}


def assert_falls_back(wrapper, program, cause, dbmbpf=DBMBPF, **run_options):
    refusal = error_of(*wrapper, *launcher(*ALL_MODULES, dbmbpf=dbmbpf), program, **run_options)
    assert cause in refusal
    assert not Path("dbmbpf.data").exists()

    messages = run(*wrapper, *launcher(dbmbpf=dbmbpf), program, **run_options).stderr
    assert cause in messages
    assert "counting only those built with dbmbpf-cc" in messages
    assert facts()["modules"] == "annotated"
    assert column("entries", "region") == dict.fromkeys(STAYING | LEAVING, TIMES)

    assert cause not in run(*wrapper, *launcher(*ANNOTATED, dbmbpf=dbmbpf), program, **run_options).stderr


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_default_falls_back_on_annotated_modules(obstacle):
    wrapper, cause = OBSTACLES[obstacle]
    assert_falls_back(wrapper(), annotated_program(), cause)


def test_a_dbmbpf_without_its_translator_falls_back():
    Path("bin").mkdir()
    assert_falls_back([], annotated_program(), "lib/dbmbpf", dbmbpf=shutil.copy(DBMBPF, "bin"))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("through_sudo", [False, True])
def test_a_set_user_id_command_falls_back(public_dbmbpf, through_sudo):
    """The command gives its privileges up again, and starts the annotated program."""
    program, starter = annotated_program(), Path(shutil.copy("/usr/bin/setpriv", "starter")).resolve()
    starter.chmod(0o4755)
    nobody = str(machine.NOBODY)
    sudo = {"SUDO_UID": nobody, "SUDO_GID": nobody} if through_sudo else {}
    wrapper = [] if through_sudo else machine.as_ordinary_user()
    command = [starter, f"--reuid={nobody}", program]

    refusal = error_of(
        *wrapper, *launcher(*ALL_MODULES, dbmbpf=public_dbmbpf), *command, env=os.environ | sudo
    )
    assert "gains privileges" in refusal
    done = run(*wrapper, *launcher(dbmbpf=public_dbmbpf), *command, env=os.environ | sudo)
    assert "gains privileges" in done.stderr
    assert column("entries", "region") == dict.fromkeys(STAYING | LEAVING, TIMES)


def test_doctor_tries_ptrace_and_a_translated_launch():
    def verdicts(*wrapper):
        return re.findall(r"^(\w+) +(?:ptrace|translating) ", run(*wrapper, DBMBPF, "doctor").stdout, re.M)

    assert verdicts() == ["ok", "ok"]
    assert verdicts(*without_ptrace("SECCOMP_RET_ERRNO|EPERM")) == ["missing", "missing"]


# ---- Reports of annotated modules ----


@pytest.mark.parametrize("optimization", ["-O0", "-O2", "-Os"])
def test_a_region_is_exact_only_if_it_stayed_in_counted_code(optimization):
    record_without_ticks(annotated_program(optimization))

    assert exactness("region") == dict.fromkeys(STAYING, True) | dict.fromkeys(LEAVING, False)
    assert {row["counted_exactly"] for row in report("region")} == {"true"}
    found = facts()
    assert (found["exact"], found["counted_exactly"]) == (False, True)
    assert (found["uncounted_calls"], found["pointer_calls"]) == (len(CALLING) * TIMES, TIMES)


def test_rows_that_stand_for_some_code_only_stay_exact():
    record_without_ticks(annotated_program())

    for by in ("function", "block", "line", "file", "op"):
        assert set(exactness(by).values()) == {True}, by
    for by in ("thread", "process", "host", "module"):
        assert set(exactness(by).values()) == {False}, by
    assert {row["exact"] for row in report("region,function")} == {"true"}


def test_regions_that_stay_in_counted_code_make_an_exact_report():
    record_without_ticks(annotated_program(), options=[*ANNOTATED, "--region", "jump table"])

    assert facts()["exact"]
    assert set(exactness("process").values()) == {True}
    assert opening_text() == "Only annotated modules were counted; their regions called no other code."


def test_a_process_that_is_counted_whole_is_never_exact():
    record_without_ticks(build(write("empty.c", "int main(void) { return 0; }\n")))

    assert (facts()["exact"], facts()["uncounted_calls"]) == (False, 0)
    for by in ("region", "thread", "process", "host"):
        assert set(exactness(by).values()) == {False}, by


def test_the_report_opens_with_the_calls_into_other_code():
    record_without_ticks(annotated_program())

    assert len(opening()) <= 3
    assert re.fullmatch(
        rf"Only annotated modules .* Calls into it: {len(CALLING) * TIMES}, .* {TIMES} through pointers\. "
        r".*--modules all.*",
        opening_text(),
    )
    for options in ([], ["-n", 1], ["--by", "function"]):
        assert document("report", *options)["notices"][0]["kind"] == "annotated_only"
    for other in ("csv", "zray", "callgrind"):
        assert run(DBMBPF, "report", "--format", other).stderr.startswith("dbmbpf: Only annotated modules")


@pytest.mark.privileged
def test_the_report_opens_with_the_share_of_time_if_there_are_ticks(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher(*ANNOTATED, "--all-code"))
    puppet.repeat_until(lambda: report_so_far()["recording"].get("ticks"), "work", 1_000_000)
    puppet.finish()

    assert len(opening()) <= 3
    assert re.search(r"It took [\d.]+% of the CPU time", opening_text())


# ---- Reports of all modules ----


def test_the_report_opens_with_a_process_that_ran_on_uncounted():
    record(annotated_program(), "generate")

    assert not facts()["exact"]
    assert document("report")["notices"][0]["kind"] == "uncounted_processes"
    assert re.search(r"[\d.]+% of the processes' wall time is missing: program .*JIT", opening_text())


def test_the_report_opens_with_a_program_that_was_refused():
    record(plain_program())
    alter(
        "dbmbpf.data",
        "INSERT INTO losses (process, name, detail, count, source) VALUES (0, 'refused', 'su: why', 1, 0)",
    )

    assert not facts()["exact"]
    assert "1 of 2 processes is missing, with all that it started (su: why)." in opening_text()


def test_only_modules_without_any_lines_are_said_to_lack_them():
    record("sh", "-c", '"$0"; "$1"', annotated_program(), plain_program())

    said = [notice["text"] for notice in document("report", "--by", "line")["notices"]]
    (lacking,) = [text for text in said if "line information" in text]
    assert "debug package" in lacking
    assert re.search(r"/plain\b", lacking)
    assert not re.search(r"/program\b", lacking)
    assert "dbmbpf-cc" not in notices()


# ---- Several recordings ----


@pytest.fixture
def _both_kinds():
    for name in ("all", "annotated"):
        for copy in (1, 2):
            record(annotated_program(), options=["--modules", name, "-o", f"{name}{copy}"])


@pytest.mark.usefixtures("_both_kinds")
def test_diff_judges_only_recordings_of_the_same_coverage():
    gate = ["--fail-above", "instructions=5%"]

    for pair in (["all1", "annotated1"], ["annotated1", "all1"]):
        said = " ".join(run(DBMBPF, "diff", *pair, *gate, status=2).stdout.split())
        assert "all1 counts all modules, and annotated1 only the annotated ones" in said
        assert "--modules" in said
        assert not re.search("regression|pass", said, re.I)
    run(DBMBPF, "diff", "all1", "all2", *gate)
    run(DBMBPF, "diff", "annotated1", "annotated2", *gate)
    record(annotated_program("-O0"), options=[*ANNOTATED, "-o", "slower"])
    run(DBMBPF, "diff", "annotated1", "slower", *gate, status=1)


@pytest.mark.usefixtures("_both_kinds")
def test_merge_takes_only_recordings_of_the_same_coverage():
    for name in ("all", "annotated"):
        run(DBMBPF, "merge", "-o", name, f"{name}1", f"{name}2")
        assert facts(name)["modules"] == name
        once, twice = (column("instructions", "region", path) for path in (f"{name}1", name))
        assert twice == {region: 2 * count for region, count in once.items()}
    assert "the same --modules" in error_of(DBMBPF, "merge", "-o", "mixed", "all", "annotated")
    assert not Path("mixed").exists()
