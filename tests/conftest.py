"""Pytest's options, markers and fixtures for all the end-to-end tests."""

import math
import os
import shutil
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import cache, commands, live, machine, scenes  # noqa: E402

CASES_PER_QUICK_CASE = 16


def pytest_addoption(parser):
    parser.addoption(
        "--build-only", action="store_true", help="only put the tests' programs in DBMBPF_PROGRAM_CACHE"
    )
    parser.addoption("--quick", action="store_true", help="run a few cases of each test that is not slow")


def pytest_configure(config):
    commands.settings.build_only = config.getoption("build_only")
    if commands.settings.build_only and not os.environ.get("DBMBPF_PROGRAM_CACHE"):
        raise pytest.UsageError("--build-only needs a folder to fill: set DBMBPF_PROGRAM_CACHE")


def quick_cases(items):
    """One in CASES_PER_QUICK_CASE of each test's cases, and at least one, so a new feature needs no marking.

    A hash of their names chooses them: every run has the same ones, and they are not all the first parameter.
    """
    cases_by_test = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow") and not item.get_closest_marker("whole_system"):
            cases_by_test[item.function].append(item)
    chosen = set()
    for cases in cases_by_test.values():
        cases.sort(key=lambda case: zlib.crc32(case.name.encode()))
        chosen.update(cases[: math.ceil(len(cases) / CASES_PER_QUICK_CASE)])
    return chosen


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        chosen = quick_cases(items)
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]
    limit = float(config.getoption("timeout") or config.getini("timeout")) * commands.TIME_SCALE
    for item in items:
        item.add_marker(pytest.mark.timeout(limit))


def pytest_sessionstart():
    if not commands.BIN.is_dir():
        pytest.exit(f"{commands.BIN} does not exist: run tools/test, or set DBMBPF_BUILD to a build folder")


def pytest_runtest_setup(item):
    modules = item.get_closest_marker("modules")
    commands.settings.modules = modules.args[0] if modules else None
    if commands.settings.build_only:
        return
    if item.get_closest_marker("whole_system") and os.environ.get("DBMBPF_IN_VM") != "1":
        pytest.skip("records or changes the whole machine, so it runs only in the VM (DBMBPF_IN_VM=1)")
    if item.get_closest_marker("privileged") and machine.why_no_bpf():
        pytest.skip(machine.why_no_bpf())


@pytest.fixture(scope="session", autouse=True)
def _caches(pytestconfig, tmp_path_factory):
    """The test processes of one run keep programs and translated code in a folder above their own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if hasattr(pytestconfig, "workerinput") else base
    commands.settings.cache = Path(os.environ.get("DBMBPF_PROGRAM_CACHE") or shared / "programs").resolve()
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)  # or, under sudo, commands would run as another user
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture
def processes():
    started = live.Processes()
    yield started
    started.end_all()


@pytest.fixture(params=["launch", pytest.param("attach", marks=pytest.mark.privileged)])
def recorded(request, processes):
    """`with recorded(program) as puppet:` leaves dbmbpf.data. The test runs once for each way to record."""
    return scenes.Recorder(processes, attaches=request.param == "attach")


@pytest.fixture(params=["all", "annotated"])
def each_coverage(request):
    """The test runs twice, as if it had each of the markers `modules`."""
    commands.settings.modules = request.param


@pytest.fixture
def public_dbmbpf(monkeypatch):
    """Moves to a folder that any user may write to, and gives a copy of dbmbpf that any user may run."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as prefix:
        Path(folder).chmod(0o777)
        monkeypatch.chdir(folder)
        for name in ("bin/dbmbpf", *(f"lib/dbmbpf/{name}" for name in cache.TRANSLATION_FILES)):
            Path(prefix, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(commands.BIN.parent / name, Path(prefix, name))
        for path in (Path(prefix), *Path(prefix).rglob("*")):
            path.chmod(0o755)
        yield Path(prefix, "bin/dbmbpf")
