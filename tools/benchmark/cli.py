"""Builds real programs with clang and with dbmbpf-cc, and compares them.

Build dbmbpf first, and install what this needs with `tools/install-deps bench`. Everything is made in bench/
in the build folder: build/, or the one that DBMBPF_BUILD names. DBMBPF_BENCH_WORK names another place for
what does not depend on dbmbpf: the sources, the other compilers' builds and the true counts.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from benchmark import (
    caches,
    collector,
    exact,
    footprint,
    harmless,
    markers,
    merging,
    mixes,
    sampling,
    simpoint,
    speed,
    suites,
    tracing,
    whole_exact,
    whole_speed,
)
from benchmark.installed import INSTALLED, Installed
from benchmark.programs import HELD_OUT, PROGRAMS
from benchmark.recipe import Program
from benchmark.shell import DBMBPF, OWN, BenchError
from benchmark.variants import COLUMNS, Variant

LONGEST_SECONDS = 60

Named = TypeVar("Named", Program, Installed, Variant, suites.Suite, whole_exact.Case)


def names_of(choices: list[Named]) -> str:
    return ", ".join(choice.name for choice in choices)


def one_of(choices: list[Named]) -> Callable[[str], Named]:
    def named(name: str) -> Named:
        for choice in choices:
            if choice.name == name:
                return choice
        raise argparse.ArgumentTypeError(f"there is no '{name}'; choose from {names_of(choices)}")

    return named


def columns_named(text: str) -> list[Variant]:
    return list(map(one_of(COLUMNS), dict.fromkeys(text.split(","))))


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def duration(text: str) -> float:
    if not 0 < float(text) <= LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {LONGEST_SECONDS}")
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add(
        name: str, purpose: str | None, action: Callable[..., bool], programs: list[Program] | None = None
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(action=action)
        if programs:
            command.add_argument(
                "programs", nargs="*", type=one_of([*programs, *HELD_OUT]), help=names_of(programs)
            )
            command.add_argument(
                "--held-out",
                action="store_true",
                help=f"run those that nothing is tuned on instead: {names_of(HELD_OUT)}",
            )
            command.set_defaults(usual=programs)
        return command

    def add_count(
        command: argparse.ArgumentParser, name: str, default: int, what: str, least: int = 1
    ) -> None:
        command.add_argument(name, type=at_least(least), default=default, help=f"{what} (default: {default})")

    timing = add("speed", speed.__doc__, speed.main, PROGRAMS)
    timing.add_argument(
        "--columns", type=columns_named, default=COLUMNS, help=f"with commas (default: {names_of(COLUMNS)})"
    )
    add_count(timing, "--turns", 8, "runs of each column")
    timing.add_argument(
        "--seconds", type=duration, default=0.5, help="of a run, roughly (default: %(default)s)"
    )
    timing.add_argument(
        "--apart", action="store_true", help="run one program at a time: that needs a quiet machine"
    )
    whole = add("whole-speed", whole_speed.__doc__, whole_speed.main)
    whole.add_argument("programs", nargs="*", type=one_of(INSTALLED), help=names_of(INSTALLED))
    parts = ["speed", "peers", "starts", "memory"]
    whole.add_argument("--parts", nargs="+", choices=parts, default=parts, help="to run (default: all)")
    add_count(whole, "--turns", 5, "runs of each program")
    whole.add_argument("--seconds", type=duration, default=3, help="of a plain run, roughly (default: 3)")
    traces = add("trace", tracing.__doc__, tracing.main, PROGRAMS)
    add_count(traces, "--turns", 3, "runs of each column")
    traces.add_argument("--seconds", type=duration, default=1, help="of a plain run, roughly (default: 1)")
    traces.add_argument("--no-cachegrind", action="store_true", help="leave out the slowest column")
    simulation = add("cachesim", caches.__doc__, caches.main, PROGRAMS)
    simulation.add_argument(
        "--seconds", type=duration, default=0.1, help="of a plain run, roughly (default: %(default)s)"
    )
    add("markers", markers.__doc__, markers.main)
    add_count(add("build", footprint.__doc__, footprint.main), "--turns", 3, "of compiling", least=0)
    add("collector", collector.__doc__, collector.main)
    add("exact", exact.__doc__, exact.main, PROGRAMS)
    whole = add("whole-exact", whole_exact.__doc__, whole_exact.main)
    whole.add_argument("cases", nargs="*", type=one_of(whole_exact.CASES), help=names_of(whole_exact.CASES))
    add_count(whole, "--steps", 2_000_000, "also single-step programs of up to so many instructions", least=0)
    attaching = add("harmless", harmless.__doc__, harmless.main, harmless.CHOICES)
    add_count(attaching, "--cycles", 100, "of attach and detach, for each program")
    add("suites", suites.__doc__, suites.main).add_argument(
        "suites", nargs="*", type=one_of(suites.SUITES), help=names_of(suites.SUITES)
    )
    estimates = add("sampling", sampling.__doc__, sampling.main, PROGRAMS)
    add_count(estimates, "--runs", 5, "in each mode")
    add_count(estimates, "--seconds", 10, "of each run")
    add_count(add("mix", mixes.__doc__, mixes.main, PROGRAMS), "--seconds", 10, "of each run")
    points = add("simpoint", simpoint.__doc__, simpoint.main, simpoint.USUAL)
    points.add_argument("--interval", default="10M", help="instructions in each (default: %(default)s)")
    add_count(points, "--seeds", 10, "to try")
    add_count(add("merge", merging.__doc__, merging.main), "--recordings", 1000, "to merge")
    return parser


def parse_arguments() -> dict[str, Any]:
    parser = make_parser()
    arguments = vars(parser.parse_args())
    if "usual" in arguments:
        usual, held_out = arguments.pop("usual"), arguments.pop("held_out")
        if any((program in HELD_OUT) != held_out for program in arguments["programs"]):
            parser.error(f"--held-out goes with {names_of(HELD_OUT)}, and with no other program")
        arguments["programs"] = list(dict.fromkeys(arguments["programs"])) or (
            HELD_OUT if held_out else usual
        )
    return arguments


def main() -> int:
    arguments = parse_arguments()
    action = arguments.pop("action")
    try:
        if not DBMBPF.exists():
            raise BenchError(f"{DBMBPF} does not exist: build dbmbpf first")
        OWN.mkdir(exist_ok=True)
        return 0 if action(**arguments) else 1
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
