"""Regions whose names are known only at run time."""

import re

import pytest

from harness.commands import ROOT, column, document, spent
from harness.live import Collector, Puppet
from harness.scenes import assert_whole, notices, puppet_with

MAX_NAMES = int(re.search(r"ARENA_MAX_NAMES (\d+)", (ROOT / "include/layout/arena.h").read_text())[1])


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-fPIC -shared"])
def test_each_name_is_a_region(recorded, flags):
    with recorded(puppet_with("names.c", *flags.split())) as puppet:
        for command in ["scope", "pair", "fleeting"]:
            puppet.ask(command, "GET")
            puppet.ask(command, command)
            puppet.ask("spend", 1000)
    assert spent() == {"GET": 30, "scope": 10, "pair": 10, "fleeting": 10}
    assert column("entries", "region")["GET"] == 3
    assert_whole()


def test_a_name_is_the_same_region_as_that_literal(recorded):
    with recorded(puppet_with("names.c")) as puppet:
        puppet.ask("work", 2)
        puppet.ask("scope", "work")
    assert column("entries", "region") == {"work": 3}
    assert spent() == {"work": 30}


def test_names_nest_and_pass_to_threads_and_children(recorded):
    with recorded(puppet_with("names.c")) as puppet:
        puppet.ask("enter-named", "outer")
        puppet.ask("scope", "inner")
        for place in ["in-thread", "in-child"]:
            puppet.ask(place)
            puppet.ask("scope", place)
            puppet.ask("spend", 100)
            puppet.ask("leave")
        puppet.ask("leave")
        puppet.ask("spend", 1000)
    assert spent() == {"outer": 230, "inner": 10, "in-thread": 10, "in-child": 10}


def test_region_option_takes_such_a_name(recorded):
    with recorded(puppet_with("names.c"), "--region", "SET") as puppet:
        puppet.ask("scope", "GET")
        puppet.ask("scope", "SET")
        puppet.ask("work", 1)
    assert spent() == {"SET": 10}


def test_no_name_is_a_region_too(recorded):
    with recorded(puppet_with("names.c")) as puppet:
        puppet.ask("null")
        puppet.ask("scope", "")
    assert spent() == {"(no name)": 20}


def test_awkward_and_long_names_stay_text_and_apart(recorded):
    awkward = ['comma, and "quotes"', "'); DROP TABLE sets; --", "%s %n", "größe 領域", "\x1b[31mred"]
    with recorded(puppet_with("names.c")) as puppet:
        for name in [*awkward, "x" * 500 + "a", "x" * 500 + "b", "y" * 3000]:
            puppet.ask("scope", name)
    rows = document("report")["rows"]
    assert {row["region"] for row in rows} > set(awkward)
    assert [row["indirect_call"] for row in rows] == [10] * (len(awkward) + 3)


def test_names_past_the_limit_share_a_row_and_are_reported(recorded):
    with recorded(puppet_with("names.c")) as puppet:
        puppet.ask("many", MAX_NAMES + 77)
        puppet.ask("scope", "name-0")
    expected = {f"name-{number}": 10 for number in range(MAX_NAMES)}
    assert spent() == expected | {"name-0": 20, "(too many names)": 770}
    assert re.search(r"names.*77|77.*names", notices("loss"))


@pytest.mark.privileged
def test_region_open_before_the_attach_has_no_name_yet(processes):
    puppet = Puppet(processes, puppet_with("names.c"))
    puppet.ask("enter-named", "early")
    with Collector(processes, puppet.pid):
        puppet.ask("spend", 7)
        puppet.ask("leave")
        puppet.ask("spend", 1000)
    assert spent() == {"(named at run time)": 7}


@pytest.mark.privileged
def test_names_are_known_in_a_second_recording(processes):
    puppet = Puppet(processes, puppet_with("names.c"))
    for names in [["GET", "SET"], ["SET", "DEL"]]:
        with Collector(processes, puppet.pid):
            for name in names:
                puppet.ask("scope", name)
        assert spent() == dict.fromkeys(names, 10)
