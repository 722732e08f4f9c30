"""Redis, with a region for each command."""

import re
from pathlib import Path

from benchmark.shell import BenchError, Command, run
from serving import recipes
from serving.checks import Checks, Costs, Report, costs_of
from serving.server import LOOPBACK, PATIENCE_SECONDS, Load, Server

TESTS = "set,get,incr,lpop,lrange_100"
COMMANDS = ["get", "incr", "lpop", "lpush", "lrange", "set"]
"""What those tests send, equally often. LRANGE's fills its list with LPUSH."""
KEYS = 100  # so few that all exist after the first batch, and each later one costs the same


class Redis(Server):
    recipe = recipes.REDIS

    @classmethod
    def configure(cls, folder: Path, port: int) -> Command:
        return ["--bind", LOOPBACK, "--port", str(port), "--dir", folder, "--save", ""]

    def client(self, program: str, *arguments: str) -> str:
        address = ["-h", LOOPBACK, "-p", str(self.port)]
        return run(["timeout", str(PATIENCE_SECONDS), program, *address, *arguments]).decode()

    def ask(self, *command: str) -> str:
        return self.client("redis-cli", "-e", *command)

    def is_ready(self) -> bool:
        return "Ready to accept connections" in self.log()

    def send_batch(self) -> int:
        # It exits with 1 at an error reply or a lost connection.
        self.client(
            "redis-benchmark", "-t", TESTS, "-n", str(self.batch), "-r", str(KEYS), "-c", "20", "--csv"
        )
        return self.batch * len(COMMANDS)

    def forget(self) -> None:
        self.ask("config", "resetstat")
        (self.folder / "log").write_text("")

    def make_children(self) -> None:
        self.ask("bgsave")
        self.wait_until(
            "the save ended", lambda: re.search("Background saving (terminated|error)", self.log())
        )
        if "Background saving terminated with success" not in self.log():
            raise BenchError("BGSAVE failed")

    def saver(self) -> int:
        return int(re.findall(r"Background saving started by pid (\d+)", self.log())[-1])

    def pids(self) -> set[int]:
        return {self.process.pid, self.saver()}

    def check(self, report: Report, load: Load, checks: Checks) -> Costs:
        statistics = self.ask("info", "commandstats")
        faults = re.findall(r"(?:rejected|failed)_calls=(\d+)", statistics)
        checks.that("Redis rejected and failed no command", set(faults) == {"0"})

        rows = {
            row["region"]: row for row in report.rows("region,process") if row["process"] == self.process.pid
        }
        entries = {name: row["entries"] for name, row in rows.items() if row["entries"]}
        served = {name: int(calls) for name, calls in re.findall(r"cmdstat_(\S+):calls=(\d+)", statistics)}
        del served["config|resetstat"]  # before the recording
        checks.that("entries are Redis's own counts of calls", entries == served, f"{entries}")
        each = load.requests // len(COMMANDS)
        checks.equal("entries are the requests sent", {entries.get(name) for name in COMMANDS}, {each})

        if report.mode == "exact":
            dump = run(["redis-check-rdb", self.folder / "dump.rdb"]).decode()
            keys = int(re.findall(r"(\d+) keys read", dump)[0])
            checks.equal(
                "the BGSAVE child saved each key", report.calls("rdbSaveObject"), {self.saver(): keys}
            )

        costs: Costs = {}
        for name in rows.keys() & COMMANDS:
            costs |= costs_of(name, [rows[name]], each)
        return costs
