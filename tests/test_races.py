"""The collector's threads under ThreadSanitizer. races/ has that build of dbmbpf."""

import shutil
import time
from pathlib import Path

import pytest

from harness import commands, live, scenes
from harness.commands import BIN
from harness.scenes import plugin, puppet_with

SANITIZED = Path("bin/dbmbpf_tsan")
USUAL_ROUNDS = 2


@pytest.fixture(autouse=True)
def _sanitized_collector(_own_folder, monkeypatch):
    """The copy lies in a folder like an installation's, so that it finds the translator."""
    SANITIZED.parent.mkdir()
    shutil.copy(BIN.parent / "tests/races/dbmbpf_tsan", SANITIZED)
    Path("lib").symlink_to(BIN.parent / "lib")
    for module in (commands, live, scenes):
        monkeypatch.setattr(module, "DBMBPF", SANITIZED.resolve())
    monkeypatch.setenv("TSAN_OPTIONS", "atexit_sleep_ms=0")
    # GLib's own allocator would pass memory from thread to thread unseen.
    monkeypatch.setenv("G_SLICE", "always-malloc")
    monkeypatch.setenv("DBMBPF_DEBUG", "1")


def rounds_so_far():
    return Path("messages").read_text().count("the store starts a round")


@pytest.mark.parametrize(
    ("build", "options"),
    [
        pytest.param("count", [], id="default"),
        pytest.param("count", ["--cti"], id="exact"),
        pytest.param("count", ["--mode", "sampled", "--overhead", "5"], id="sampled"),
        pytest.param("trace", ["--trace"], id="trace"),
        pytest.param("bbv", ["--interval", "100k"], id="interval"),
        pytest.param("count", ["--rotate", "0.1"], id="rotation"),
    ],
)
def test_no_race_while_processes_and_libraries_come_and_go(recorded, build, options):
    flag = f"--dbmbpf={build}"
    program = puppet_with("loader.c", flag)
    libraries = [plugin(name, flag) for name in ("one", "two")]
    with recorded(program, *options) as puppet:
        while rounds_so_far() <= USUAL_ROUNDS:
            for library in libraries:
                puppet.ask("load", library)
                puppet.ask("call", 100_000)
                puppet.ask("work-in-child", 100)
                puppet.ask("unload")
                puppet.ask("work-in-new-thread", 1000)
                time.sleep(0.02)
    assert recorded.collector.args[0] == str(SANITIZED.resolve())
    assert "WARNING: ThreadSanitizer" not in recorded.messages
    # A worker that fails under the sanitizer would leave the threads little to do.
    assert "worker has failed" not in recorded.messages
    assert "cannot count all modules" not in recorded.messages
    assert len(commands.column("instructions", "module")) >= 3 or "opened module 3" in recorded.messages
