"""Runs a command as root in a virtual machine, on each of Debian 12's kernels in turn.

The guest sees this machine's files, and starts in the same folder. What it writes is thrown away, except in
folders given with --share. It has no network but loopback.

The status is the first that is not 0: the command's, 123 after a kernel warning, oops or BUG, 124 after a
time-out, or 125 if the guest could not be started or never reported.
"""

import argparse
import signal
import sys
from pathlib import Path

from benchmark.shell import BenchError
from virtual import guest, parts


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    return Path(text).resolve()


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="%(prog)s [OPTION]... -- COMMAND...",
        epilog="example: vm/run --kernel 6.1 -- dbmbpf doctor",
    )
    parser.add_argument("--kernel", action="append", choices=parts.META_PACKAGES, help="default: all")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=600,
        metavar="SECONDS",
        help="for each guest (default: %(default)s)",
    )
    parser.add_argument(
        "--share",
        action="append",
        type=folder,
        default=[],
        metavar="FOLDER",
        help="let the guest write there",
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="a program and its arguments")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    job = guest.Job(arguments.command, arguments.timeout, arguments.share)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # which also ends QEMU
    try:
        statuses = [guest.run_in(series, job) for series in arguments.kernel or parts.META_PACKAGES]
    except BenchError as error:
        parts.say(str(error))
        return guest.NO_REPORT
    return next(filter(None, statuses), 0)
