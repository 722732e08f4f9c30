"""The true counts per function, and how a dbmbpf report differs from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from checker import callgrind
from checker.binary import Binary, Instruction

TRAFFIC = ["loads", "stores", "read_bytes", "written_bytes"]
TRANSFERS = ["cond", "jump", "indirect_jump", "call", "indirect_call", "return"]
COLUMNS = ["instructions", *TRAFFIC, *TRANSFERS]

# The C library links these into a program ready-made, so no compiler of the user's sees them.
PREBUILT = {"_start", "_dl_relocate_static_pie", "atexit", "at_quick_exit", "pthread_atfork"}

Counts = dict[str, Counter[str]]


@dataclass(frozen=True)
class Difference:
    function: str
    column: str
    true: int
    reported: int

    def __str__(self) -> str:
        return f"{self.function}: {self.column} is {self.reported:,}, not {self.true:,}"


@dataclass(frozen=True)
class Transfer:
    kind: str
    executions: int
    taken: int | None
    """Of a conditional branch. One to the next instruction seems never to be."""


@dataclass
class Truth:
    binary: Binary
    functions: Counts
    transfers: dict[str, list[Transfer]]
    """Those of each function that ran, in the order of their addresses."""
    status: int
    output: bytes
    masked: set[str] = field(default_factory=set)
    """Functions that ran a gather or a masked access. Callgrind shows no masks, so traffic is unknown."""

    def tally(self, rows: Iterable[Mapping[str, str]]) -> Counts:
        """Puts the rows of `report --by function --format csv` into the shape of `functions`."""
        counts: Counts = defaultdict(Counter)
        for row in rows:
            name = self.binary.main_name(row["function"])
            counts[name].update({column: int(row[column] or 0) for column in COLUMNS})
        return dict(counts)

    def differences(self, reported: Counts) -> list[Difference]:
        nothing: Counter[str] = Counter()
        found = []
        for name in sorted(self.functions.keys() | reported.keys()):
            ours, theirs = self.functions.get(name, nothing), reported.get(name, nothing)
            known = ["instructions", *TRANSFERS] if name in self.masked else COLUMNS
            found += [Difference(name, c, ours[c], theirs[c]) for c in known if ours[c] != theirs[c]]
        return found


def effect(instruction: Instruction, cost: callgrind.Cost) -> dict[str, int]:
    if instruction.kind == "nop":
        return {}
    # A rep instruction executes once more than it has elements, and that last time touches nothing.
    touches = cost.repeats if instruction.kind == "rep" else cost.executions
    counts = {column: touches * getattr(instruction, column) for column in TRAFFIC}
    counts["instructions"] = cost.executions
    if instruction.kind in TRANSFERS:
        counts[instruction.kind] = cost.executions
    return counts


def measure(
    command: Sequence[str | Path], module: Path | None = None, launcher: Sequence[str | Path] = ()
) -> Truth:
    """Runs a plain build and counts the functions of one module, by default the executable.

    The launcher, such as env, goes before callgrind's own command line.
    """
    module = module or Path(command[0])
    binary = Binary(module)
    profile = callgrind.profile(command, module, launcher)
    owners = {
        address: name
        for address in sorted(profile.costs)
        if (name := binary.function_at(address)) and name not in PREBUILT
    }
    functions: Counts = defaultdict(Counter)
    transfers: dict[str, list[Transfer]] = {}
    masked = set()
    for address, instruction in zip(owners, binary.instructions_at(list(owners)), strict=True):
        cost = profile.costs[address]
        functions[owners[address]].update(effect(instruction, cost))
        if instruction.kind == "masked" and cost.executions:
            masked.add(owners[address])
        if instruction.kind in TRANSFERS and cost.executions:
            taken = cost.departures if instruction.kind == "cond" else None
            transfers.setdefault(owners[address], []).append(
                Transfer(instruction.kind, cost.executions, taken)
            )
    return Truth(binary, dict(functions), transfers, profile.status, profile.output, masked)
