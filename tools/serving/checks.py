"""Reads reports, and keeps the score."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.shell import DBMBPF, run

Row = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    """Of one request."""

    value: float
    error: float | None
    """Half the width of the 95% interval, if there were enough samples for one."""


Costs = dict[tuple[str, str], Cost]
"""By kind of request and by column."""


def costs_of(kind: str, rows: list[Row], requests: int) -> Costs:
    def cost(column: str) -> Cost:
        value = sum(row[column] or 0 for row in rows)
        errors = [row[f"{column}_error"] for row in rows]
        return Cost(value / requests, None if None in errors else math.hypot(*errors) / requests)

    return {(kind, column): cost(column) for column in ("instructions", "bytes")}


@dataclass(frozen=True)
class Report:
    recording: Path
    mode: str

    def document(self, by: str) -> Row:
        document: Row = json.loads(run([DBMBPF, "report", self.recording, "--by", by, "--format", "json"]))
        return document

    def rows(self, by: str) -> list[Row]:
        rows: list[Row] = self.document(by)["rows"]
        return rows

    def calls(self, function: str) -> dict[int, int]:
        """By process."""
        rows = self.rows("function,process")
        return {row["process"]: row["calls"] for row in rows if row["function"] == function and row["calls"]}


@dataclass
class Checks:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def that(self, claim: str, holds: object, detail: str = "") -> None:
        self.passed += bool(holds)
        self.failed += not holds
        print(f"  {'ok    ' if holds else 'FAILED'}  {claim}{detail and ': '}{detail}", flush=True)

    def skip(self, claim: str, reason: str) -> None:
        self.skipped += 1
        print(f"  skip    {claim}: {reason}", flush=True)

    def equal(self, claim: str, found: object, wanted: object) -> None:
        self.that(claim, found == wanted, f"{found}" if found == wanted else f"{found}, not {wanted}")
