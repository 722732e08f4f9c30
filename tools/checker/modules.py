"""Counts for each function of every module of a process, and how a dbmbpf report differs from them."""

import bisect
import functools
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile

from checker.counts import COLUMNS, Difference

VDSO = "[vdso]"
FRAME = re.compile(r" FDE .* pc=(\w+)\.\.(\w+)")
SYMBOL = re.compile(r"(?m)^ *\d+: (\w+) +(\w+) I?FUNC +\w+ +\w+ +\d+ ")

Place = tuple[str, int | None]
"""A module's path, and where a function starts in it. None stands for all code that is in no function."""
ModuleCounts = dict[Place, Counter[str]]


class Module:
    """A function is what the unwind table describes as one, or else a symbol with a size."""

    def __init__(self, path: str) -> None:
        def read(option: str) -> str:
            command = ["readelf", "--wide", "--debug-dump=no-follow-links", option, path]
            return subprocess.run(command, capture_output=True, text=True, check=False).stdout

        with Path(path).open("rb") as file:
            elf = ELFFile(file)
            headers = [segment.header for segment in elf.iter_segments()]
            text = elf.get_section_by_name(".text")
            self.text = range(text["sh_addr"], text["sh_addr"] + text["sh_size"]) if text else range(0)
        self.segments = [header for header in headers if header.p_type == "PT_LOAD"]
        has_table = any(header.p_type == "PT_GNU_EH_FRAME" for header in headers)
        frames = FRAME.findall(read("--debug-dump=frames")) if has_table else []
        symbols = [(int(start, 16), int(size, 0)) for start, size in SYMBOL.findall(read("--syms"))]
        self._ranges = [
            sorted((int(start, 16), int(end, 16)) for start, end in frames),
            sorted((start, start + size) for start, size in symbols if size),
        ]

    def address_of(self, offset: int) -> int:
        segment = next(each for each in self.segments if 0 <= offset - each.p_offset < each.p_filesz)
        return int(offset - segment.p_offset + segment.p_vaddr)

    def offset_of(self, address: int) -> int:
        segment = next(each for each in self.segments if 0 <= address - each.p_vaddr < each.p_filesz)
        return int(address - segment.p_vaddr + segment.p_offset)

    def function_at(self, address: int) -> int | None:
        for ranges in self._ranges:
            after = bisect.bisect_left(ranges, (address + 1, 0))
            if after and address < ranges[after - 1][1]:
                return ranges[after - 1][0]
        return None


@functools.cache
def _module(path: str, _changed: int) -> Module:
    return Module(path)


def module_at(path: str) -> Module:
    return _module(path, Path(path).stat().st_ctime_ns)


def tally(rows: Iterable[Mapping[str, str]]) -> ModuleCounts:
    """Of the rows of `report --by function --format csv`. The vDSO is taken as a whole."""
    counts: ModuleCounts = defaultdict(Counter)
    for row in rows:
        path = row["module"]
        function = None if path == VDSO else module_at(path).function_at(int(row["address"], 16))
        counts[path, function].update({column: int(row[column] or 0) for column in COLUMNS})
    return dict(counts)


def name_of(place: Place) -> str:
    path, start = place
    return f"{Path(path).name}, outside functions" if start is None else f"{Path(path).name}+{start:#x}"


def differences(
    true: ModuleCounts, reported: ModuleCounts, columns: Sequence[str] = COLUMNS
) -> list[Difference]:
    nothing: Counter[str] = Counter()
    found = []
    for place in sorted(true.keys() | reported.keys(), key=name_of):
        ours, theirs = true.get(place, nothing), reported.get(place, nothing)
        found += [Difference(name_of(place), c, ours[c], theirs[c]) for c in columns if ours[c] != theirs[c]]
    return found
