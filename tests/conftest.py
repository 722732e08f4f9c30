import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import commands, live, machine  # noqa: E402


def pytest_sessionstart():
    if not commands.BIN.is_dir():
        pytest.exit(f"{commands.BIN} does not exist: run tools/test, or set DBMBPF_BUILD to a build folder")


def pytest_runtest_setup(item):
    if item.get_closest_marker("privileged") and machine.why_no_bpf():
        pytest.skip(machine.why_no_bpf())


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)  # or, under sudo, commands would run as another user


@pytest.fixture
def processes():
    started = live.Processes()
    yield started
    started.end_all()


@pytest.fixture
def public_dbmbpf(monkeypatch):
    """Moves to a folder that any user may write to, and gives a copy of dbmbpf that any user may run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        monkeypatch.chdir(folder)
        yield Path(shutil.copy(commands.DBMBPF, folder))
