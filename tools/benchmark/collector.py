"""What dbmbpf itself costs: attaching, leaving, launching, watching many processes, and reporting."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmark.shell import BUILD, DBMBPF, HERE, RECORD_ANNOTATED, WORK, BenchError, Command, recorded, run

FOLDER = WORK / "collector"
SERVER = FOLDER / "server"
RECORDING = FOLDER / "dbmbpf.data"
RUNS = 9
PROCESSES = 100
WATCH_SECONDS = 10
BLOCKS = 1_000_000
THREADS = 64


def show(name: str, values: list[float], unit: str, goal: str = "-") -> None:
    spread = f"{min(values):.3f} to {max(values):.3f}" if len(values) > 1 else ""
    print(f"{name:52}{statistics.median(values):9.3f} {unit:3}{spread:>20}{goal:>10}", flush=True)


@contextlib.contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def time_told_by(server: "subprocess.Popen[bytes]") -> float:
    assert server.stdout
    return float(server.stdout.readline())


@contextlib.contextmanager
def attached(*options: str | Path) -> Iterator["subprocess.Popen[bytes]"]:
    ready = FOLDER / "ready"
    ready.unlink(missing_ok=True)
    with running([*RECORD_ANNOTATED, "-o", RECORDING, "--ready-file", ready, *options]) as collector:
        while not ready.exists():
            if collector.poll() is not None:
                raise BenchError(collector.communicate()[1].decode())
            time.sleep(0.01)
        yield collector


def seconds_to_stop(collector: "subprocess.Popen[bytes]") -> float:
    start = time.monotonic()
    collector.send_signal(signal.SIGINT)
    messages = collector.communicate()[1]
    if collector.returncode:
        raise BenchError(messages.decode())
    return time.monotonic() - start


def seconds_to_run(command: Command) -> float:
    start = time.monotonic()
    run(command)
    return time.monotonic() - start


def measure_attach() -> None:
    starts, stops = [], []
    for _ in range(RUNS):
        with running([SERVER, "1000"]) as server:
            time_told_by(server)
            start = time.monotonic()
            with attached("-p", str(server.pid)) as collector:
                starts.append(time_told_by(server) - start)
                time.sleep(0.3)
                stops.append(seconds_to_stop(collector))
    show("attach to first count", starts, "s", "0.1")
    show("Ctrl-C to exit", stops, "s", "0.2")


def measure_launch() -> None:
    times = [seconds_to_run(recorded([SERVER], RECORDING)) for _ in range(RUNS)]
    show("record -- COMMAND that ends at once", times, "s")


@contextlib.contextmanager
def new_cgroup() -> Iterator[Path]:
    mounts = run(["findmnt", "--noheadings", "--types", "cgroup2", "--output", "TARGET"]).decode().split()
    own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    cgroup = Path(mounts[0] + own) / f"dbmbpf-bench-{os.getpid()}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        cgroup.rmdir()


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The number is that of clock_getcpuclockid(), which Python lacks."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def measure_crowd() -> None:
    with new_cgroup() as cgroup, contextlib.ExitStack() as servers:
        for _ in range(PROCESSES):
            server = servers.enter_context(running([SERVER, "20000"]))
            time_told_by(server)
            (cgroup / "cgroup.procs").write_text(str(server.pid))
        for mode in ["sampled", "exact"]:
            with attached("--cgroup", cgroup, "--mode", mode) as collector:
                time.sleep(2)
                before = cpu_seconds(collector.pid)
                time.sleep(WATCH_SECONDS)
                share = (cpu_seconds(collector.pid) - before) / WATCH_SECONDS
                name = f"{PROCESSES} processes, {mode}"
                show(f"{name}: share of a core", [100 * share], "%", "0.5")
                show(f"{name}: peak resident memory", [peak_megabytes(collector.pid)], "MB", "50")
                show(f"{name}: Ctrl-C to exit", [seconds_to_stop(collector)], "s", "0.2")


def measure_report() -> None:
    for mode in ["exact", "sampled"]:
        for scale in [1, 10]:
            run([BUILD / "tests/unit/large_recording", RECORDING, str(scale * BLOCKS), str(THREADS), mode])
            times = [seconds_to_run([DBMBPF, "report", RECORDING]) for _ in range(3)]
            show(f"report, {mode}: {scale} million blocks, {THREADS} threads", times, "s", f"{0.5 * scale:g}")
    RECORDING.unlink()


def main() -> bool:
    FOLDER.mkdir(parents=True, exist_ok=True)
    run([BUILD / "bin/dbmbpf-cc", "-O2", "-g", HERE / "workloads/server.c", "-o", SERVER])
    print(f"{'':52}{'median':>9}{'range':>24}{'goal':>10}")
    measure_launch()
    if os.geteuid() == 0:
        measure_attach()
        measure_crowd()
    else:
        print("attaching: skipped, as it needs root")
    measure_report()
    return True
