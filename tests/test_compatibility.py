"""Recordings of earlier releases give the figures that those releases gave. recordings/make makes them."""

import json
from pathlib import Path

import pytest

from harness import figures
from harness.commands import DBMBPF, ROOT, document, run

KINDS = [
    "launch",
    "second",
    "attach",
    "sampled",
    "every",
    "events",
    "cti",
    "trace",
    "vectors-by-clock",
    "vectors-by-ticks",
    "rotated",
    "rotated-earlier",
    "merged",
]


@pytest.fixture(params=sorted((ROOT / "tests/recordings").glob("*.tar.xz")), ids=lambda path: path.name)
def kept(request):
    """Unpacks a release's recordings, and gives their figures."""
    run("tar", "-xf", request.param)
    return json.loads(Path("figures.json").read_text())


def assert_same_rows(now, then, what):
    """Columns may have been added since."""
    assert then, what
    assert [{name: row[name] for name in then[0]} for row in now] == then, what


@pytest.mark.parametrize("kind", KINDS)
def test_the_figures_are_those_of_the_release(kept, kind):
    now = figures.figures_of(DBMBPF, f"{kind}.data")

    for what, rows in kept[f"{kind}.data"].items():
        assert_same_rows(now[what], rows, what)


def test_merging_gives_what_the_release_gave(kept):
    run(DBMBPF, "merge", "-o", "merged.data", "launch.data", "second.data")
    now = figures.figures_of(DBMBPF, "merged.data")

    for what, rows in kept["merged.data"].items():
        assert_same_rows(now[what], rows, what)


@pytest.mark.usefixtures("kept")
def test_the_kept_launch_has_the_entries_of_its_program():
    rows = document("report", "launch.data")["rows"]

    assert {row["region"]: row["entries"] for row in rows if row["entries"]} == dict.fromkeys(
        ["round", "copy", "fold"], 3 * 100
    )
    assert all(row["exact"] for row in rows)
