"""Bytes whose number is known without a checker."""

import pytest

from harness.commands import build, column, record, report

pytestmark = pytest.mark.modules("annotated")

LENGTHS = sum(range(0, 3000, 30))  # what copies.c passes to each of its functions, in all


@pytest.mark.parametrize("flags", ["-O1", "-O2", "-O3", "-Os"])
def test_scaling_100000_doubles_moves_800000_bytes_each_way(flags):
    record(build("scale.c", flags))
    assert column("read_bytes", "region")["scale"] == pytest.approx(800_000, rel=0.001)
    assert column("written_bytes", "region")["scale"] == pytest.approx(800_000, rel=0.001)


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O2",
        "-Os",
        "-O2 -fno-plt",
        "-O0 -fno-plt",
        "-O2 -fno-builtin",
        "-O2 -D_FORTIFY_SOURCE=2",
        "-O2 -fno-pic -no-pie",
        "-O2 -fPIC -shared",
    ],
)
def test_library_copies_count_their_real_length(flags):
    record(build("copies.c", *flags.split()))
    copied = {"copy": LENGTHS, "move": LENGTHS, "copy_last": LENGTHS, "copy_checked": LENGTHS}
    copied |= {"move_checked": LENGTHS, "copy_in_loop": 3 * LENGTHS, "assign": 100 * 4096}
    copied |= {"copy_if_long": sum(range(1500, 3000, 30))}
    filled = {"fill": LENGTHS, "fill_last": LENGTHS, "fill_checked": LENGTHS}
    assert column("copy_read_bytes", "function") == copied
    assert column("copy_written_bytes", "function") == copied | filled


def test_bytes_is_all_traffic():
    record(build("copies.c"))
    rows = report("function")
    assert rows
    for row in rows:
        parts = ["read_bytes", "written_bytes", "copy_read_bytes", "copy_written_bytes"]
        assert int(row["bytes"]) == sum(int(row[part]) for part in parts)


def test_rep_counts_its_real_length():
    record(build("exact/rep.c"))
    written = column("written_bytes", "function")
    assert written["fill_words"] == 8 * sum(5 * n for n in range(100))
    assert written["copy_bytes"] == sum(n % 10 * 37 for n in range(100))


def test_rep_that_stops_early_counts_the_elements_it_reached():
    record(build("scan.c"))
    return_address = 8
    assert column("read_bytes", "function")["find_zero"] == 41 + return_address
