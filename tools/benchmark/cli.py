"""Builds real programs with clang and with dbmbpf-cc, and compares them.

Build dbmbpf first, and install what this needs with `tools/install-deps bench`. Sources are fetched into,
and built in, bench/ in the build folder: build/, or the one that DBMBPF_BUILD names.
"""

import argparse
import sys
from collections.abc import Callable

from benchmark import exact, harmless, sampling, speed
from benchmark.programs import PROGRAMS, Program
from benchmark.shell import DBMBPF, BenchError


def names_of(programs: list[Program]) -> str:
    return ", ".join(program.name for program in programs)


def one_of(programs: list[Program]) -> Callable[[str], Program]:
    def program_named(name: str) -> Program:
        for program in programs:
            if program.name == name:
                return program
        raise argparse.ArgumentTypeError(f"no program '{name}'; choose from {names_of(programs)}")

    return program_named


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add(
        name: str, purpose: str | None, action: Callable[..., bool], programs: list[Program] = PROGRAMS
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument(
            "programs", nargs="*", type=one_of(programs), default=programs, help=names_of(programs)
        )
        command.set_defaults(action=action)
        return command

    add("speed", speed.__doc__, speed.main).add_argument(
        "--repeats", type=at_least(2), default=9, help="runs of each variant (default: %(default)s)"
    )
    add("exact", exact.__doc__, exact.main)
    add("harmless", harmless.__doc__, harmless.main, harmless.CHOICES).add_argument(
        "--cycles",
        type=at_least(1),
        default=100,
        help="of attach and detach, for each program (default: %(default)s)",
    )
    estimates = add("sampling", sampling.__doc__, sampling.main)
    estimates.add_argument("--runs", type=at_least(1), default=5, help="in each mode (default: %(default)s)")
    estimates.add_argument(
        "--seconds", type=at_least(1), default=10, help="of each run (default: %(default)s)"
    )
    return parser.parse_args()


def main() -> int:
    arguments = vars(parse_arguments())
    action = arguments.pop("action")
    try:
        if not DBMBPF.exists():
            raise BenchError(f"{DBMBPF} does not exist: build dbmbpf first")
        return 0 if action(**arguments) else 1
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
