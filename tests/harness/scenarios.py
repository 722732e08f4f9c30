"""Runs the programs that are written with programs/translated/scenario.h."""

import re

from harness.commands import ALL_MODULES, GCC, PROGRAMS, build, document, record, run, spent
from harness.scenes import assert_whole, notices

LAST_UNITS = 7
MUSL = {".c": "musl-gcc"}


def scenarios_in(source, but=()):
    names = re.findall(r"^SCENARIO\((\w+)\)", (PROGRAMS / "translated" / source).read_text(), re.M)
    return [name for name in names if name not in but]


def scenario_program(source, *flags, compilers=GCC):
    return build(f"translated/{source}", "-O2", "-Wl,--no-as-needed", "-lm", *flags, compilers=compilers)


def play(*command, status=0, **options):
    """Runs a command without dbmbpf and with it. Its status and its output must be the same."""
    plain = run(*command, status=status, **options)
    recorded = record(*command, options=ALL_MODULES, status=None, **options)
    # A shell reports a death by a signal in the same way.
    assert recorded.returncode in (plain.returncode, 128 - plain.returncode), recorded.stderr
    assert recorded.stdout == plain.stdout
    return recorded


def assert_counted_to_the_end(processes=1):
    """`processes` is how many reach the end of a scenario."""
    assert_whole()
    assert sum(spent().values()) == processes * LAST_UNITS


def assert_escaped(cause):
    whole = document("report")
    assert not whole["recording"]["exact"]
    assert whole["notices"][0]["kind"] == "uncounted_processes"
    assert re.search(rf"% of the processes' wall time is missing.*{cause}", notices("uncounted_processes"))
