"""Records with --modules all, and compares with single steps."""

import os
from pathlib import Path

from checker import modules
from checker.stepping import SAME_ADDRESSES, step_through
from harness import machine
from harness.commands import DBMBPF, report, run

ALL_MODULES = ["--modules", "all"]


def environment():
    """Small, since the loader takes some 500 steps for each variable. Each test starts with a cold cache."""
    return {"PATH": os.defpath, "XDG_CACHE_HOME": str(Path("cache").resolve())}


def record_all(*command, options=(), **run_options):
    words = [*SAME_ADDRESSES, DBMBPF, "record", *ALL_MODULES, *options, "--", *command]
    return run(*words, env=environment(), **run_options)


def stepped(*command):
    machine.need("fixed addresses", *SAME_ADDRESSES, "true")
    return step_through(command, environment())


def assert_counts(true):
    rows = report("function")
    differences = modules.differences(true, modules.tally(rows))
    assert not differences, "\n".join(map(str, differences))
    assert {row["exact"] for row in rows} == {"true"}
    assert {row["copy_read_bytes"] for row in rows} | {row["copy_written_bytes"] for row in rows} == {"0"}


def assert_exact(*command):
    """With a cold cache and then a warm one. Returns the true counts."""
    expected = run(*command, status=None, env=environment())
    truth = stepped(*command)
    assert truth.status == expected.returncode
    for cache in ("cold", "warm"):
        assert record_all(*command, status=expected.returncode).stdout == expected.stdout, cache
        assert_counts(truth.functions)
    return truth.functions
