"""How well simulation points predict a whole run, and how long it takes to find them."""

import json
import random
import resource
from pathlib import Path
from typing import Any

from benchmark import builds
from benchmark.programs import LUA, SQLITE, ZLIB
from benchmark.recipe import Program
from benchmark.shell import DBMBPF, OWN, RECORD_ANNOTATED, Command, print_row, run

USUAL = [SQLITE, LUA, ZLIB]
ALLOWED_ERROR = 0.03
INTERVALS = 10_000
BLOCKS_PER_INTERVAL = 1000


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def summary(path: Path, seed: int = 1) -> dict[str, Any]:
    before = children_seconds()
    text = run([DBMBPF, "simpoint", path, "--seed", str(seed), "--write", "none", "--format", "json"])
    return {**json.loads(text)["summary"], "seconds": children_seconds() - before}


def predicts_well(program: Program, command: Command, interval: str, seeds: int) -> bool:
    recording = builds.recording_of(program)
    run([*RECORD_ANNOTATED, "-o", recording, "--interval", interval, "--", *command])
    found = [summary(recording, seed) for seed in range(1, seeds + 1)]
    traffic, mix, points = ([one[key] for one in found] for key in ("traffic_error", "mix_error", "points"))
    print_row(
        program.name,
        f"{found[0]['intervals']:,}",
        f"{points[0]} ({max(points)})",
        *(f"{errors[0]:.2%} ({max(errors):.2%})" for errors in (traffic, mix)),
        f"{found[0]['seconds']:.2f} s",
        width=16,
    )
    return bool(max(traffic + mix) < ALLOWED_ERROR)


def write_vectors(path: Path) -> None:
    """Blends of two out of forty kinds, which leave no sharp clusters to settle on early."""
    draw = random.Random(1)
    kinds = [
        [(draw.randrange(1, 50_000), draw.paretovariate(2)) for _ in range(BLOCKS_PER_INTERVAL // 2)]
        for _ in range(40)
    ]
    with path.open("w") as file:
        for _ in range(INTERVALS):
            parts = [(kind, draw.uniform(1e3, 1e5)) for kind in draw.sample(kinds, 2)]
            pairs = (f":{block}:{int(size * scale)} " for kind, scale in parts for block, size in kind)
            file.write(f"T{''.join(pairs)}\n")


def main(programs: list[Program], interval: str, seeds: int) -> bool:
    commands = builds.commands(programs, builds.CLOCKED)
    print(f"With the default seed, and in brackets the worst of {seeds}.\n")
    print_row("", "intervals", "points", "traffic error", "mix error", "CPU time", width=16)
    good = [predicts_well(program, commands[program], interval, seeds) for program in programs]
    path = OWN / "blends.bb"
    write_vectors(path)
    size, seconds = path.stat().st_size, summary(path)["seconds"]
    path.unlink()
    print(
        f"\n{INTERVALS:,} intervals of {BLOCKS_PER_INTERVAL:,} blocks ({size / 1e6:.0f} MB): {seconds:.2f} s"
    )
    return all(good)
