"""Builds each program with each compiler, and again only when that could give something else."""

import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmark.cache import cached, fingerprint
from benchmark.recipe import Compiler, Program, Recipe
from benchmark.shell import BUILD, OWN, WORK, Command, run

PLAIN = Compiler("plain", "clang-15", "clang++-15")
ANNOTATED = Compiler("dbmbpf", str(BUILD / "bin/dbmbpf-cc"), str(BUILD / "bin/dbmbpf-c++"))
CLOCKED = Compiler("dbmbpf-bbv", ANNOTATED.cc, ANNOTATED.cxx, f"{ANNOTATED.flags} --dbmbpf=bbv")
TRACING = Compiler("dbmbpf-trace", ANNOTATED.cc, ANNOTATED.cxx, f"{ANNOTATED.flags} --dbmbpf=trace")
PROFILING = Compiler("profile", PLAIN.cc, PLAIN.cxx, f"{PLAIN.flags} -fprofile-generate={WORK / 'profiles'}")


def parts_of(compiler: Compiler, linking: bool) -> list[object]:
    if compiler.cc != ANNOTATED.cc:
        return [compiler]
    files = sorted(filter(Path.is_file, (BUILD / "lib/dbmbpf").rglob("*")))
    return [
        compiler,
        Path(compiler.cc),
        *(path for path in files if linking or path.suffix not in (".a", ".ar")),
    ]


def folder_of(recipe: Recipe, compiler: Compiler, stage: str) -> Path:
    shelves = OWN if compiler.cc == ANNOTATED.cc else WORK
    return shelves / recipe.shelf / recipe.name / f"{compiler.name}-{stage}"


def built(recipe: Recipe, compiler: Compiler, linking: bool) -> Path:
    def fill(folder: Path) -> None:
        sys.stderr.write(f"building {recipe.name} ({compiler.name})\n")
        recipe.build(compiler, folder)

    wanted = fingerprint(*recipe.inputs(), *parts_of(compiler, linking))
    return cached(folder_of(recipe, compiler, "built"), wanted, fill)


def padding_object(size: int) -> Path:
    def fill(folder: Path) -> None:
        (folder / "padding.c").write_text(f'__asm__(".text; .skip {size}");\n')
        run([PLAIN.cc, "-c", "padding.c"], folder)

    return cached(WORK / f"padding-{size}", fingerprint(size), fill) / "padding.o"


def linked(program: Program, compiler: Compiler, extra: Path | None = None, shift: int = 0) -> Path:
    """A change to the runtime alone compiles nothing again.

    The extra is a C file to link in last, and the shift moves all the code by so many bytes.
    """
    padding = f" {padding_object(shift)}" if shift else ""
    objects = built(program, compiler, linking=False)
    variables = {
        "BUILT": str(objects),
        "CC": f"{compiler.cc} {compiler.flags}{padding}",
        "CXX": f"{compiler.cxx} {compiler.flags}{padding}",
    }
    rest: Command = ["-o", program.executable]
    if extra:
        rest += ["-xc", extra]
    wanted = fingerprint(objects / "fingerprint", program.link, *rest, *parts_of(compiler, linking=True))
    return cached(
        folder_of(program, compiler, (extra.stem if extra else "linked") + (f"-{shift}" if shift else "")),
        wanted,
        lambda folder: run(["sh", "-ec", f'{program.link} "$@"', "link", *rest], folder, variables),
    )


def executable(recipe: Recipe, compiler: Compiler) -> Path:
    if isinstance(recipe, Program) and recipe.link:
        return linked(recipe, compiler) / recipe.executable
    return built(recipe, compiler, linking=True) / recipe.executable


def build_all(programs: Iterable[Program], compilers: Iterable[Compiler]) -> None:
    """Side by side, so that one long file does not leave the other processors idle."""
    pairs = [(program, compiler) for program in programs for compiler in compilers]
    with ThreadPoolExecutor(len(pairs)) as builders:
        for job in [builders.submit(executable, *pair) for pair in pairs]:
            job.result()


@dataclass(frozen=True)
class Run:
    launcher: Command
    command: Command

    def under(self, *tool: str | Path) -> Command:
        """The tool sees the program and not its launcher."""
        return [*self.launcher, *tool, *self.command]


def run_of(program: Program, path: Path, share: float) -> Run:
    """Of that share of the program's usual rounds."""
    rounds = max(1, round(program.rounds * share))
    return Run(program.launcher(rounds), [path, *program.arguments(rounds)])


def commands(programs: list[Program], compiler: Compiler, share: float = 1) -> dict[Program, Command]:
    build_all(programs, [compiler])
    return {program: run_of(program, executable(program, compiler), share).under() for program in programs}


def recording_of(program: Program) -> Path:
    return OWN / f"{program.name}.data"
