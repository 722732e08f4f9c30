"""Threads and tasks that run late count towards the regions that they were made in, and no others."""

import pytest

from harness.commands import GCC, spent
from harness.scenes import assert_whole, object_of, puppet_with

pytestmark = pytest.mark.modules("annotated")


@pytest.mark.parametrize(
    ("command", "number", "expected"),
    [
        ("nested", 1, {"outer": 101, "inner": 100}),
        ("plain-then-annotated", 1, {"later": 1}),
        ("sleep-through", 64, {"request": 64}),  # a region's inherited executions are numbered modulo this
        ("await-task", 1, {"waiting": 1}),
    ],
)
def test_late_work_keeps_its_regions(recorded, command, number, expected):
    with recorded(
        puppet_with("late_threads.c", object_of("held_thread.c", compilers=GCC), "-fopenmp")
    ) as puppet:
        puppet.ask(command, number)
    assert spent() == expected
    assert_whole()
