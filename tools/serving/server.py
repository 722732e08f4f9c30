"""What the servers have in common: a process on a loopback port, a load, and the truth about both."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from benchmark.recipe import Recipe
from benchmark.shell import BenchError, Command
from serving.checks import Checks, Costs, Report

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 180  # only so that a hang ends


def wait_until(what: str, condition: Callable[[], object], process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if process.poll() is not None and not condition():
            raise BenchError(f"process {process.pid} ended with {process.returncode} before {what}")
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting until {what}")
        time.sleep(0.05)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Load:
    requests: int = 0
    seconds: float = 0

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


class Server(ABC):
    recipe: ClassVar[Recipe]

    def __init__(self, process: "subprocess.Popen[bytes]", folder: Path, port: int, batch: int) -> None:
        self.process, self.folder, self.port, self.batch = process, folder, port, batch

    @classmethod
    @abstractmethod
    def configure(cls, folder: Path, port: int) -> Command:
        """Prepares the folder, and returns the server's arguments."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Must not ask the port, which is not known to be this server's until then."""

    @abstractmethod
    def send_batch(self) -> int:
        """Sends some requests, fails if any does, and returns their number."""

    @abstractmethod
    def forget(self) -> None:
        """Starts the server's own statistics afresh."""

    @abstractmethod
    def make_children(self) -> None:
        """Has the server fork, and waits for that to take its course."""

    @abstractmethod
    def pids(self) -> set[int]:
        """The processes that have worked since `forget`."""

    @abstractmethod
    def check(self, report: Report, load: Load, checks: Checks) -> Costs:
        """Compares a recording with the load and with the server's own statistics."""

    @classmethod
    @contextlib.contextmanager
    def running(cls, executable: Path, batch: int) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix=f"dbmbpf-{cls.recipe.name}-") as name:
            folder, port = Path(name), free_port()
            folder.chmod(0o755)  # for workers that drop their privileges
            command = [executable, *cls.configure(folder, port)]
            with (folder / "log").open("ab") as log:
                process = subprocess.Popen(
                    command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
                )
            server = cls(process, folder, port, batch)
            try:
                server.wait_until("it was ready", server.is_ready)
                yield server
                server.stop()
            except BenchError as error:
                raise BenchError(
                    f"{error}\nThe end of {cls.recipe.name}'s log:\n{server.log()[-2000:]}"
                ) from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        wait_until(what, condition, self.process)

    def stop(self) -> None:
        self.process.terminate()
        self.wait_until("it stopped", lambda: self.process.poll() is not None)
        if self.process.returncode:
            raise BenchError(f"{self.recipe.name} ended with {self.process.returncode}")

    @contextlib.contextmanager
    def under_load(self) -> Iterator[Load]:
        """Sends whole batches while the body runs. The load's numbers are complete afterwards."""
        load, enough = Load(), threading.Event()

        def send() -> None:
            start = time.monotonic()
            while not (enough.is_set() and load.requests):
                load.requests += self.send_batch()
            load.seconds = time.monotonic() - start

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                yield load
            finally:
                enough.set()
            sender.result()
