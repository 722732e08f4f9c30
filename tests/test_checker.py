"""The checker itself, on code whose counts can be worked out by hand."""

from collections import Counter

import pytest

from checker.counts import Difference, measure
from harness.commands import CLANG, build


@pytest.fixture
def truth():
    return measure([build("by_hand.c", compilers=CLANG)])


def test_counts_follow_the_conventions(truth):
    assert truth.functions["by_hand"] == Counter(
        {
            "instructions": 2 + 10 * 3 + 3 + (5 + 1) + 2,
            "loads": 10 + 2,
            "stores": 1 + 10 + 5,
            "read_bytes": 10 * 4 + 2 * 8,
            "written_bytes": 8 + 10 * 4 + 5 * 2,
            "cond": 10,
            "return": 1,
        }
    )


def test_wrong_missing_and_invented_rows_are_differences(truth):
    reported = {"by_hand": truth.functions["by_hand"] + Counter(loads=1), "ghost": Counter(call=2)}
    differences = truth.differences(reported)
    assert Difference("by_hand", "loads", 12, 13) in differences
    assert Difference("main", "return", 1, 0) in differences
    assert Difference("ghost", "call", 0, 2) in differences
    assert not truth.differences(truth.functions)
