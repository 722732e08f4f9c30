"""Signal handlers and unwinders see a translated program's own addresses, registers, stacks and masks."""

import pytest

from harness import machine
from harness.scenarios import (
    MUSL,
    assert_counted_to_the_end,
    assert_escaped,
    play,
    scenario_program,
    scenarios_in,
)

ESCAPING = {"single_steps": "single steps", "null_call": "in no file"}


@pytest.mark.parametrize("scenario", scenarios_in("signals.c", but=ESCAPING))
def test_signals(scenario):
    play(scenario_program("signals.c"), scenario)
    assert_counted_to_the_end()


@pytest.mark.parametrize("scenario", ESCAPING)
def test_signals_that_twins_cannot_follow(scenario):
    play(scenario_program("signals.c"), scenario)
    assert_escaped(ESCAPING[scenario])


@pytest.mark.parametrize("scenario", ["faults", "stack_overflow", "restart", "storm_of_children"])
def test_signals_with_musl(scenario):
    machine.need("musl", MUSL[".c"], "--version")
    play(scenario_program("signals.c", "-static", compilers=MUSL), scenario)
    assert_counted_to_the_end()


@pytest.mark.parametrize("scenario", scenarios_in("unwinding.cpp", but=["cancel_after_escape"]))
def test_unwinding(scenario):
    play(scenario_program("unwinding.cpp"), scenario)
    assert_counted_to_the_end()


def test_cancelling_a_thread_that_fell_asleep_in_a_twin():
    play(scenario_program("unwinding.cpp"), "cancel_after_escape")
    assert_escaped("in no file")
