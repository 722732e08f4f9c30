"""Recordings of earlier releases give the figures that those releases gave. recordings/make makes them."""

import json
from pathlib import Path

import pytest

from harness import figures
from harness.commands import DBMBPF, ROOT, document, run

KINDS = [
    "launch",
    "second",
    "region",
    "attach",
    "cgroup",
    "sampled",
    "every",
    "events",
    "cti",
    "notes",
    "trace",
    "trace-windows",
    "trace-points",
    "vectors-by-clock",
    "vectors-by-ticks",
    "rotated",
    "rotated-earlier",
    "merged",
    "unfinished",
]


@pytest.fixture(params=sorted((ROOT / "tests/recordings").glob("*.tar.xz")), ids=lambda path: path.name)
def kept(request):
    """Unpacks a release's recordings, and gives their figures."""
    run("tar", "-xf", request.param)
    return json.loads(Path("figures.json").read_text())


def has_changed_on_purpose(what, column, row, then):
    """The differences from 0.1.0 that the changelog announces."""
    now = row[column]
    if column == "exact":
        return not now and row["counted_exactly"] == then  # code that was not counted may have run
    if column.endswith("_error") and "sampled.data" in what:
        return now > then  # the intervals of sampled mode are wider
    if column == "doubt":
        return (now, then) == ("unequal_runs", None)
    if column == "line" and what.endswith("caches lines"):
        return then.endswith(f"/{now}")  # tables shorten paths
    return False


def assert_same_figures(path, then):
    """Tables and columns may have been added since."""
    now = figures.figures_of(DBMBPF, path)
    assert any(then.values())
    for what, rows in then.items():
        for new, old in zip(now[what], rows, strict=True):
            for column, value in old.items():
                is_same = new[column] == value or has_changed_on_purpose(what, column, new, value)
                assert is_same, f"{what}: {column} is {new[column]!r} in {old}"


@pytest.mark.parametrize("kind", KINDS)
def test_the_figures_are_those_of_the_release(kept, kind):
    assert_same_figures(f"{kind}.data", kept[f"{kind}.data"])


def test_no_kept_recording_is_left_out(kept):
    assert set(kept) == {f"{kind}.data" for kind in KINDS}


def test_merging_gives_what_the_release_gave(kept):
    run(DBMBPF, "merge", "-o", "merged.data", "launch.data", "second.data")
    assert_same_figures("merged.data", kept["merged.data"])


@pytest.mark.usefixtures("kept")
def test_the_kept_launch_has_the_entries_of_its_program():
    rows, threads = document("report", "launch.data")["rows"], 3
    entries = {"round": 100, "copy": 100, "fold": 100, "even": 50, "odd": 50}

    assert {row["region"]: row["entries"] / threads for row in rows if row["entries"]} == entries
    assert all(row["counted_exactly"] for row in rows)
