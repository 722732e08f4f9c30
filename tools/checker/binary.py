"""The functions and instructions of a linked ELF file."""

import bisect
import functools
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

LONGEST_INSTRUCTION = 15


@dataclass(frozen=True, order=True)
class Function:
    start: int
    name: str
    size: int


@dataclass(frozen=True)
class Instruction:
    kind: str
    loads: int
    stores: int
    read_bytes: int
    written_bytes: int


@functools.cache
def tool_folder(name: str) -> "tempfile.TemporaryDirectory[str]":
    """Compiles one of the C files here, once; the folder lasts until Python exits."""
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["clang-15", "-O1", source, "-lZydis", "-o", Path(folder.name, name)], check=True)
    return folder


def tool(name: str) -> Path:
    return Path(tool_folder(name).name, name)


def decode(pieces: Iterable[bytes]) -> list[Instruction]:
    """The instruction that each piece of code starts with."""
    code = "".join(piece[:LONGEST_INSTRUCTION].hex() + "\n" for piece in pieces)
    lines = subprocess.check_output([tool("decode")], input=code, text=True)
    return [Instruction(kind, *map(int, numbers)) for kind, *numbers in map(str.split, lines.splitlines())]


class Binary:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            elf = ELFFile(file)
            text = elf.get_section_by_name(".text")
            self._text_start: int = text["sh_addr"]
            self._text: bytes = text.data()
            symbols = sorted(
                Function(symbol["st_value"], symbol.name, symbol["st_size"])
                for symbol in elf.get_section_by_name(".symtab").iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]
            )
        by_start = {function.start: function for function in symbols}
        self._functions = list(by_start.values())
        self._main_names = {symbol.name: by_start[symbol.start].name for symbol in symbols}

    def main_name(self, name: str) -> str:
        """The one name used for all symbols at an address, such as a constructor's two."""
        return self._main_names.get(name, name)

    def function_at(self, address: int) -> str | None:
        after = bisect.bisect_right(self._functions, address, key=lambda function: function.start)
        if after == 0:
            return None
        function = self._functions[after - 1]
        return function.name if address < function.start + function.size else None

    def instructions_at(self, addresses: Sequence[int]) -> list[Instruction]:
        offsets = (address - self._text_start for address in addresses)
        return decode(self._text[offset : offset + LONGEST_INSTRUCTION] for offset in offsets)
