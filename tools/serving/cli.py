"""Builds Redis and nginx from Debian's sources, records them under load on loopback, and checks the reports.

Build dbmbpf first, and install what this needs with `tools/install-deps services`. The servers and the
recordings go to bench/ in the build folder. Attaching needs root; --whole-machine runs in the VMs, without.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmark import builds
from benchmark.cli import at_least
from benchmark.shell import DBMBPF, OWN, ROOT, BenchError
from serving.checks import Checks, Costs, Report
from serving.nginx import Nginx
from serving.redis import Redis
from serving.server import Load, Server, wait_until

SERVERS: dict[str, type[Server]] = {"redis": Redis, "nginx": Nginx}
BATCH = 10_000
EMULATED_BATCH = 300
EMULATED_BUDGET = ["--overhead", "25"]  # or bursts would see next to none of so few requests
TOLERANCE = 0.05
"""How far beyond its interval an estimate may be: the two recordings are of different requests."""


@contextlib.contextmanager
def recording(path: Path, *options: str) -> Iterator[None]:
    ready = path.with_suffix(".ready")
    ready.unlink(missing_ok=True)
    with subprocess.Popen([DBMBPF, "record", "-o", path, "--ready-file", ready, *options]) as collector:
        try:
            wait_until("dbmbpf began to count", ready.exists, collector)
            yield
        finally:
            collector.terminate()
            try:
                wait_until("dbmbpf detached", lambda: collector.poll() is not None, collector)
            finally:
                collector.kill()
    if collector.returncode:
        raise BenchError(f"dbmbpf record ended with {collector.returncode}")


def steady_load(server: Server, seconds: float) -> Load:
    with server.under_load() as load:
        time.sleep(seconds)
    return load


def record_and_check(
    servers: list[Server], target: list[str], mode: str, seconds: float, checks: Checks
) -> tuple[list[Load], Costs]:
    """The load starts and ends within the recording, so that its numbers are the truth."""
    print(f"record {' '.join(target)} --mode {mode}", flush=True)
    report = Report(OWN / f"{'-'.join(server.recipe.name for server in servers)}-{mode}.data", mode)
    for server in servers:
        server.forget()
    with recording(report.recording, "--mode", mode, *target), contextlib.ExitStack() as stack:
        loads = [stack.enter_context(server.under_load()) for server in servers]
        time.sleep(seconds / 2)
        for server in servers:
            server.make_children()
        time.sleep(seconds / 2)

    document = report.document("process")
    recorded = sorted(row["process"] for row in document["rows"])
    checks.equal("processes", recorded, sorted(pid for server in servers for pid in server.pids()))
    # A slow machine can make the collector late. If that cost any counts, the servers' checks fail.
    losses = [notice["text"] for notice in document["notices"] if notice["kind"] == "loss"]
    for loss in losses:
        print(f"  note    {loss}")
    checks.equal("called exact", document["recording"]["counted_exactly"], mode == "exact" and not losses)
    costs: Costs = {}
    for server, load in zip(servers, loads, strict=True):
        costs |= server.check(report, load, checks)
    return loads, costs


def compare(estimates: Costs, truths: Costs, checks: Checks) -> None:
    checks.equal("kinds of request in one mode only", sorted(estimates.keys() ^ truths.keys()), [])
    checks.that("there are estimates", any(cost.error is not None for cost in estimates.values()))
    for kind, column in sorted(estimates.keys() & truths.keys()):
        claim, estimate, truth = f"{column} per {kind}", estimates[kind, column], truths[kind, column].value
        if estimate.error is None:
            checks.skip(claim, "the report says that it had too few samples")
        else:
            agrees = truth and abs(estimate.value - truth) <= estimate.error + TOLERANCE * truth
            checks.that(claim, agrees, f"{estimate.value:.0f} +- {estimate.error:.0f}, exactly {truth:.0f}")


def check_both_modes(servers: list[Server], target: list[str], seconds: float, checks: Checks) -> list[Load]:
    exact_loads, truths = record_and_check(servers, target, "exact", seconds, checks)
    budget = EMULATED_BUDGET if "-a" in target else []
    sampled_loads, estimates = record_and_check(servers, target + budget, "sampled", seconds, checks)
    compare(estimates, truths, checks)
    return exact_loads + sampled_loads


def check_attached(kind: type[Server], seconds: float, checks: Checks) -> None:
    plain, annotated = (builds.executable(kind.recipe, each) for each in (builds.PLAIN, builds.ANNOTATED))
    print(f"\n{kind.recipe.name}", flush=True)
    with kind.running(plain, BATCH) as server:
        loads = {"plain": steady_load(server, seconds / 2)}
    with kind.running(annotated, BATCH) as server:
        loads["dormant"] = steady_load(server, seconds / 2)
        target = ["-p", str(server.process.pid)]
        loads["exact"], loads["sampled"] = check_both_modes([server], target, seconds, checks)
        loads["detached"] = steady_load(server, seconds / 2)
    print(
        "requests a second, roughly: " + ", ".join(f"{name} {load.rate:,.0f}" for name, load in loads.items())
    )


def check_whole_machine(kinds: list[type[Server]], seconds: float, checks: Checks) -> None:
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(
                kind.running(builds.executable(kind.recipe, builds.ANNOTATED), EMULATED_BATCH)
            )
            for kind in kinds
        ]
        for server in servers:
            steady_load(server, seconds / 2)
        check_both_modes(servers, ["-a"], seconds, checks)
        for server in servers:
            server.send_batch()


def go_into_vms(kinds: list[type[Server]], kernels: list[str]) -> int:
    for kind in kinds:
        builds.executable(kind.recipe, builds.ANNOTATED)
    options = [f"--kernel={kernel}" for kernel in kernels]
    return subprocess.call([ROOT / "vm/run", *options, "--", ROOT / "tools/services", *sys.argv[1:]])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", action="append", choices=SERVERS, help="default: all")
    parser.add_argument("--seconds", type=at_least(1), default=10, help="of each recording (default: 10)")
    parser.add_argument("--whole-machine", action="store_true", help="record them at once, with record -a")
    parser.add_argument("--kernel", action="append", default=[], help="for --whole-machine (default: all)")
    arguments = parser.parse_args()
    if arguments.kernel and not arguments.whole_machine:
        parser.error("--kernel needs --whole-machine")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    kinds = [SERVERS[name] for name in dict.fromkeys(arguments.server or SERVERS)]
    checks = Checks()
    try:
        if not DBMBPF.exists():
            raise BenchError(f"{DBMBPF} does not exist: build dbmbpf first")
        if arguments.whole_machine and os.environ.get("DBMBPF_IN_VM") != "1":
            return go_into_vms(kinds, arguments.kernel)
        if os.geteuid() != 0:
            raise BenchError("attaching needs root: run this with sudo, or use --whole-machine")
        if arguments.whole_machine:
            check_whole_machine(kinds, arguments.seconds, checks)
        else:
            for kind in kinds:
                check_attached(kind, arguments.seconds, checks)
    except BenchError as error:
        print(f"services: {error}", file=sys.stderr)
        return 2
    print(f"\n{checks.passed} passed, {checks.failed} failed, {checks.skipped} skipped")
    return 1 if checks.failed else 0
