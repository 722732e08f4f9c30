"""Callgrind's counts for each function of every module, in the conventions of translated code."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from checker import callgrind
from checker.binary import LONGEST_INSTRUCTION, decode
from checker.counts import effect
from checker.modules import ModuleCounts, Place, module_at


@dataclass
class Profiled:
    functions: ModuleCounts
    """Only of .text sections."""
    unknown_traffic: set[Place]
    """Functions that ran a masked access, or a `rep` that can end early."""


def compares(code: bytes) -> bool:
    """For a `rep` instruction: whether it is a cmps or a scas."""
    return code.lstrip(b"\xf2\xf3\x66\x48")[0] in b"\xa6\xa7\xae\xaf"


def count(run: callgrind.Run) -> Profiled:
    functions: ModuleCounts = defaultdict(Counter)
    unknown_traffic = set()
    for path, costs in run.modules.items():
        if path == callgrind.UNKNOWN_MODULE:
            continue
        module, contents = module_at(path), Path(path).read_bytes()
        pieces = [contents[at : at + LONGEST_INSTRUCTION] for at in map(module.offset_of, costs)]
        for (address, cost), code, instruction in zip(costs.items(), pieces, decode(pieces), strict=True):
            place = path, module.function_at(address)
            functions[place].update(effect(instruction, cost))
            if instruction.kind == "rep":
                functions[place]["instructions"] -= cost.repeats
            if instruction.kind == "masked" or (instruction.kind == "rep" and compares(code)):
                unknown_traffic.add(place)
    return Profiled(dict(functions), unknown_traffic)
