"""nginx without markers, so counted whole, with several workers."""

import re
import signal
from collections import Counter
from pathlib import Path

from benchmark.shell import BenchError, Command, run
from serving import recipes
from serving.checks import Checks, Costs, Report, costs_of
from serving.server import LOOPBACK, PATIENCE_SECONDS, Load, Server

WORKERS = 3
PAGE_BYTES = 4096
CONFIGURATION = """
daemon off;
worker_processes {workers};
pid nginx.pid;
error_log stderr warn;
events {{ }}
http {{
    log_format worker '$pid $status';
    access_log requests worker;
    server {{
        listen {host}:{port} reuseport;
        root html;
    }}
}}
"""


class Nginx(Server):
    recipe = recipes.NGINX
    old_workers: frozenset[int] = frozenset()

    @classmethod
    def configure(cls, folder: Path, port: int) -> Command:
        (folder / "nginx.conf").write_text(CONFIGURATION.format(workers=WORKERS, host=LOOPBACK, port=port))
        (folder / "html").mkdir()
        (folder / "html").chmod(0o755)
        (folder / "html/page").write_text("x" * PAGE_BYTES)
        (folder / "html/page").chmod(0o644)
        return ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]

    def workers(self) -> frozenset[int]:
        master = self.process.pid
        return frozenset(map(int, Path(f"/proc/{master}/task/{master}/children").read_text().split()))

    def is_ready(self) -> bool:
        return len(self.workers()) == WORKERS

    def send_batch(self) -> int:
        # No keep-alive: a reload closes idle connections, which any client may see as a failed request.
        load = ["ab", "-q", "-n", str(self.batch), "-c", "20", f"http://{LOOPBACK}:{self.port}/page"]
        summary = run(["timeout", str(PATIENCE_SECONDS), *load]).decode()
        numbers = dict(re.findall(r"^(.+?): +(\d+)", summary, re.MULTILINE))
        if numbers["Failed requests"] != "0" or int(numbers["HTML transferred"]) != self.batch * PAGE_BYTES:
            raise BenchError(f"requests failed:\n{summary}")
        return int(numbers["Complete requests"])

    def forget(self) -> None:
        (self.folder / "requests").write_text("")
        self.old_workers = self.workers()

    def make_children(self) -> None:
        self.process.send_signal(signal.SIGHUP)
        self.wait_until(
            "the old workers left", lambda: self.is_ready() and not self.workers() & self.old_workers
        )

    def pids(self) -> set[int]:
        return {self.process.pid, *self.old_workers, *self.workers()}

    def check(self, report: Report, load: Load, checks: Checks) -> Costs:
        requests = [line.split() for line in (self.folder / "requests").read_text().splitlines()]
        statuses = dict(Counter(status for _, status in requests))
        checks.equal("nginx answered each request", statuses, {"200": load.requests})
        checks.equal("nginx logged no warning", self.log().splitlines(), [])

        served = dict(Counter(int(pid) for pid, _ in requests))
        checks.equal("old and new workers all served", len(served), 2 * WORKERS)
        if report.mode == "exact":
            calls = report.calls("ngx_http_handler")
            checks.equal("each worker's calls of ngx_http_handler are its requests", calls, served)

        rows = [row for row in report.rows("process") if row["process"] in served]
        checks.equal("workers with instructions", sum(bool(row["instructions"]) for row in rows), len(served))
        return costs_of("request", rows, load.requests)
