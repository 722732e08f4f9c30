"""Builds each program with each compiler, and again only when that could give something else."""

import hashlib
import inspect
import shutil
import sys
from pathlib import Path

from benchmark.programs import Compiler, Program, Recipe
from benchmark.shell import BUILD, HERE, WORK, Command

PLAIN = Compiler("plain", "clang-15", "clang++-15")
ANNOTATED = Compiler("dbmbpf", str(BUILD / "bin/dbmbpf-cc"), str(BUILD / "bin/dbmbpf-c++"))
PROFILING = Compiler("profile", PLAIN.cc, PLAIN.cxx, f"{PLAIN.flags} -fprofile-generate={WORK / 'profiles'}")


def fingerprint(program: Recipe, compiler: Compiler) -> str:
    inputs = [Path(inspect.getfile(program.build)), *HERE.rglob("*.[ch]"), *HERE.rglob("*.cpp")]
    if compiler is ANNOTATED:
        inputs += [Path(compiler.cc), *(BUILD / "lib/dbmbpf").rglob("*")]
    digest = hashlib.sha256(repr(compiler).encode())
    for path in sorted(filter(Path.is_file, inputs)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def executable(program: Recipe, compiler: Compiler) -> Path:
    folder = WORK / program.name / compiler.name
    stamp, wanted = folder / "fingerprint", fingerprint(program, compiler)
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"building {program.name} ({compiler.name})", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        program.build(compiler, folder)
        stamp.write_text(wanted)
    return folder / program.executable


def commands(programs: list[Program], compiler: Compiler, share: float = 1) -> dict[Program, Command]:
    """For each program, the command that runs that share of its usual rounds."""
    return {
        program: [executable(program, compiler), *program.arguments(max(1, round(program.rounds * share)))]
        for program in programs
    }


def recording_of(program: Program) -> Path:
    return WORK / program.name / "dbmbpf.data"
