"""The SQL views, through the sqlite3 shell."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import machine
from harness.commands import BIN, DBMBPF, ROOT, build, document, error_of, launcher, record, run, spent, write
from harness.exports import record_example
from harness.live import Puppet, launch_with_duration, wait_until

PAGE = (ROOT / "docs/sql.md").read_text()


def query(sql, path="dbmbpf.data"):
    return json.loads(run("sqlite3", "-bail", "-json", path, sql).stdout or "[]")


def assert_views_are_the_reports():
    views = re.findall(r"^\| `by_(\w+)`", PAGE, re.MULTILINE)
    assert len(views) == 5
    for view in views:
        rows = document("report", "--by", view.replace("_", ","))["rows"]
        for row in rows:
            row.update({"region": row["region"].replace("\x1b", "\\x1b")} if "region" in row else {})
        assert query(f"SELECT * FROM by_{view}") == [pytest.approx(row, rel=0, abs=1e-3) for row in rows]
    whole = document("report", "--by", "region,thread")
    assert query("SELECT kind FROM notices") == [{"kind": notice["kind"]} for notice in whole["notices"]]
    assert query("SELECT mode, exact, finished FROM recording") == [
        {name: whole["recording"][name] for name in ("mode", "exact", "finished")}
    ]


@pytest.mark.parametrize("options", [[], ["--every", "2"]], ids=["exact", "every"])
def test_views_are_there_after_record_and_can_be_stored_again(options):
    record_example(options=options)
    assert_views_are_the_reports()
    run(DBMBPF, "views")
    assert_views_are_the_reports()
    assert [path.name for path in Path().glob("dbmbpf.data*")] == ["dbmbpf.data"]


def test_views_answer_the_queries_of_the_manual():
    record_example()
    record_example()
    examples = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    answers = [run("sqlite3", "-bail", "dbmbpf.data", input=sql).stdout for sql in examples]
    starts = [
        r"exact\|1\|1\|",
        r"outer\|1\|",
        r"outer\|spend\|",
        r"inner\|2\|",
        r"spend\|",
        r".*spend.h:",
        r".*\|0",
    ]
    for answer, start in zip(answers, starts, strict=True):
        assert re.match(start, answer, re.DOTALL)
        assert "\x1b" not in answer
    assert query("SELECT indirect_call FROM by_region WHERE region = '=1+1,<script>'") == [
        {"indirect_call": 1}
    ]


@pytest.mark.modules("annotated")
def test_views_of_a_large_recording_wait_to_be_asked_for():
    source = write("large.c", 'void unused(void) { asm(".fill 9000000"); }\nint main(void) { return 0; }')
    record(build(source))
    assert "no such table" in error_of("sqlite3", "dbmbpf.data", "SELECT * FROM by_region")
    run(DBMBPF, "views")
    assert query("SELECT region FROM by_region") == [{"region": "(all)"}]


def test_views_refuses_what_is_no_recording():
    run("sqlite3", "other.db", "CREATE TABLE t (a)")
    before = Path("other.db").read_bytes()
    assert "not a dbmbpf recording" in error_of(DBMBPF, "views", "other.db")
    assert Path("other.db").read_bytes() == before
    assert "no such file" in error_of(DBMBPF, "views")
    assert not Path("dbmbpf.data").exists()


def test_views_wait_for_the_collector_to_end_or_die(processes):
    puppet = Puppet(processes, build("puppet.c"), launcher())
    puppet.ask("work", 2)
    wait_until(lambda: Path("dbmbpf.data").exists() and spent() == {"work": 20}, puppet.process)
    assert "still being recorded" in error_of(DBMBPF, "views")
    puppet.process.kill()
    puppet.process.wait()
    assert "no such table" in error_of("sqlite3", "dbmbpf.data", "SELECT * FROM by_region")
    run(DBMBPF, "views")
    assert_views_are_the_reports()
    assert query("SELECT finished, indirect_call FROM recording, by_region") == [
        {"finished": 0, "indirect_call": 20}
    ]


def test_views_that_do_not_fit_leave_the_recording_as_it_was():
    record_example()
    before = spent()
    assert "cannot store" in error_of("bash", "-c", 'trap "" XFSZ; ulimit -f 40; exec "$0" views', DBMBPF)
    assert spent() == before
    assert_views_are_the_reports()


def stop_a_merge_at_its_views(processes):
    """Returns the merge, stopped while it holds the lock for the views, or None if it got past that."""
    merge = processes.start(DBMBPF, "merge", "large.data", stderr=subprocess.PIPE)
    assert "wrote dbmbpf.data" in merge.stderr.readline()
    lock = f":{Path('dbmbpf.data').stat().st_ino} {0x40000200} {0x40000200}\n"

    def is_waiting_for_its_worker():
        return lock in Path("/proc/locks").read_text() and not Path("dbmbpf.data-journal").exists()

    while merge.poll() is None:
        if is_waiting_for_its_worker():
            os.killpg(merge.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, merge.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if is_waiting_for_its_worker():
                return merge
            os.killpg(merge.pid, signal.SIGCONT)
            merge.wait()
    return None


def test_views_keep_their_recording_from_being_replaced_and_can_be_interrupted(processes):
    program = build(write("empty.c", "int main(void) { return 0; }"))
    run(BIN.parent / "tests/unit/large_recording", "large.data", 150000, 1, "exact")
    while not (merge := stop_a_merge_at_its_views(processes)):
        Path("dbmbpf.data").unlink()
    before = Path("dbmbpf.data").read_bytes()
    assert "another dbmbpf" in error_of(*launcher(), program)
    os.killpg(merge.pid, signal.SIGINT)
    os.killpg(merge.pid, signal.SIGCONT)
    assert "no SQL views until dbmbpf views adds them (Interrupt)" in merge.communicate()[1]
    assert Path("dbmbpf.data").read_bytes() == before
    assert [path.name for path in Path().glob("dbmbpf.data*")] == ["dbmbpf.data"]


@pytest.mark.privileged
@pytest.mark.usefixtures("public_dbmbpf")
def test_views_are_stored_under_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(machine.NOBODY))
    record_example()
    assert {path.stat().st_uid for path in Path().glob("dbmbpf.data*")} == {machine.NOBODY}
    assert query("SELECT indirect_call FROM by_region WHERE region = 'inner'") == [{"indirect_call": 50000}]


def test_views_go_to_the_file_that_was_recorded_whatever_has_its_name(processes):
    """With -d the recording is finished while the command goes on, and the views come when that ends."""
    debugging = os.environ | {"DBMBPF_DEBUG": "1"}
    with Path("log").open("w") as log:
        puppet = launch_with_duration(processes, build("puppet.c"), env=debugging, stderr=log)
    # Readers see it finished a moment earlier, when the collector would still take a move for a failure.
    wait_until(
        lambda: f"closed the recording of process {puppet.pid}\n" in Path("log").read_text(), puppet.process
    )
    assert document("report")["recording"]["finished"]
    Path("dbmbpf.data").rename("moved.data")
    Path("dbmbpf.data").write_bytes(before := Path("moved.data").read_bytes())
    puppet.finish()
    assert Path("dbmbpf.data").read_bytes() == before
    assert query("SELECT finished FROM recording", "moved.data") == [{"finished": 1}]
    assert query("PRAGMA integrity_check", "moved.data") == [{"integrity_check": "ok"}]
