"""DBMBPF_DEBUG=1: debug lines on standard error."""

import re
from pathlib import Path

import pytest

from harness.commands import DBMBPF, build, record, run, spent
from harness.live import Collector, Puppet
from harness.scenes import plugin, puppet_with

LINE = re.compile(r"\d\d:\d\d:\d\d\.\d{6} (dbmbpf|libbpf): .*")


@pytest.fixture(autouse=True)
def _debugging(monkeypatch):
    monkeypatch.setenv("DBMBPF_DEBUG", "1")
    monkeypatch.delenv("G_MESSAGES_DEBUG", raising=False)


def logged(messages):
    return "\n".join(line for line in messages.splitlines() if LINE.fullmatch(line))


def test_the_decisions_of_a_recording_are_logged(recorded):
    program, library = puppet_with("loader.c"), plugin("later")
    with recorded(program) as puppet:
        puppet.ask("work", 3)
        puppet.ask("load", library)
    log = logged(recorded.messages)
    only_in_attach = [f"{puppet.pid} is found", f"{puppet.pid} is answered", "attached . uprobes to .*later"]
    for decision in [
        "capability '.*' is there",
        rf"process {puppet.pid} \(program\) is armed",
        rf"process {puppet.pid} (has ended|runs on unrecorded)",
        "opened module .*later.so",
        "a worker starts",
        "the store starts the last round",
        "the recording ends: ",
        *(only_in_attach if recorded.attaches else []),
    ]:
        assert re.search(decision, log)
    assert spent()["work"] == 30


@pytest.mark.privileged
def test_a_refusal_is_logged_with_its_reason(processes):
    puppet = Puppet(processes, build("puppet.c"))
    with Collector(processes, puppet.pid):
        second = run(DBMBPF, "record", "-p", puppet.pid, "-o", "second.data", status=1)
    assert f"process {puppet.pid} is refused: another collector" in logged(second.stderr)


@pytest.mark.parametrize("setting", [None, "", "0"])
def test_it_is_off_unless_asked_for(monkeypatch, setting):
    monkeypatch.delenv("DBMBPF_DEBUG")
    if setting is not None:
        monkeypatch.setenv("DBMBPF_DEBUG", setting)
    assert not logged(record(build("puppet.c"), input="work 1\n").stderr)


def test_output_stays_the_same(monkeypatch):
    program = build("puppet.c")
    assert record("sh", "-c", f"echo work 1 | {program} >answer; echo done").stdout == "done\n"
    with_log = run(DBMBPF, "report")
    monkeypatch.delenv("DBMBPF_DEBUG")
    assert "runs 'report'" in logged(with_log.stderr)
    assert with_log.stdout == run(DBMBPF, "report").stdout


def test_names_cannot_drive_the_terminal_or_forge_a_line():
    program = build("puppet.c").rename(Path("red\x1b[31m\nline").resolve())
    messages = record(program, input="work 1\n").stderr
    assert r"red\x1b[31m\x0aline as process" in logged(messages)
    assert "\x1b" not in messages
