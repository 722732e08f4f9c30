"""Installed programs' counts per function, against callgrind's and against single steps."""

import csv
import functools
import io
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark.installed import FIXED_SEEDS, cc1plus, made
from benchmark.programs import script
from benchmark.shell import DBMBPF, OWN, BenchError, Command, print_row, run
from checker import callgrind, modules, profiled
from checker.counts import COLUMNS, TRAFFIC
from checker.modules import ModuleCounts, Place
from checker.stepping import SAME_ADDRESSES, step_through

RECORDING = OWN / "whole-exact.data"
SHOWN_FUNCTIONS = 20
MOVED_RUNS = 6
# Valgrind shows programs another processor. These make libraries choose the same routines on both.
HIDDEN_FEATURES = """AVX512F AVX512VL AVX512BW AVX512DQ AVX2 AVX FMA ERMS FSRM XSAVEC SSSE3 SSE4_2
    AVX_Fast_Unaligned_Load Fast_Unaligned_Load Fast_Unaligned_Copy"""
VARIABLES = FIXED_SEEDS | {
    "PATH": os.defpath,
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=" + ",".join(f"-{name}" for name in HIDDEN_FEATURES.split()),
    "OPENSSL_ia32cap": "0x200000000000:0",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENBLAS_NUM_THREADS": "1",
    "GODEBUG": "asyncpreemptoff=1",
    "GOMAXPROCS": "1",
}


@dataclass(frozen=True)
class Case:
    name: str
    command: Callable[[], Command]
    has_threads: bool = False
    is_random: bool = False
    """It seeds its hash tables by chance or by the clock, so that no two runs are quite alike."""


def text() -> Path:
    return script("lua.lua")


def ranking() -> Command:
    run(["/usr/lib/go-1.19/bin/go", "build", "-o", OWN / "ranking", script("ranking.go")])
    return [OWN / "ranking"]


def compiling() -> Command:
    source = "template <class T> T sum(T n) { T s = 0; while (n) s += n-- % 7; return s; } long x = sum(9L);"
    (OWN / "small.cpp").write_text(source)
    return [cc1plus(), "-quiet", "-O2", "-frandom-seed=0", OWN / "small.cpp", "-o", "-"]


QUERY = "CREATE TABLE t AS SELECT value FROM generate_series(1, 40); SELECT sum(value % 7) FROM t"
OF_SPEED_SET = [
    Case("gzip", lambda: ["gzip", "-nc", text()]),
    Case("xz", lambda: ["xz", "-T1", "-0c", text()]),
    Case("bzip2", lambda: ["bzip2", "-c", text()]),
    Case(
        "lua",
        lambda: ["lua5.4", "-e", "local s = 0 for i = 1, 500 do s = s + i % 7 end print(s)"],
        is_random=True,
    ),
    Case("sqlite", lambda: ["sqlite3", "-batch", "-init", os.devnull, ":memory:", QUERY]),
    Case("python", lambda: ["/usr/bin/python3", "-S", "-c", "print(sum(i % 7 for i in range(500)))"]),
    Case("perl", lambda: ["perl", "-e", "$s += $_ % 7 for 1 .. 500; print $s =~ s/4/x/r"]),
    Case("mawk", lambda: ["mawk", "{ s += gsub(/[a-z]+/, NF) } END { print s }", text()]),
    Case("words", lambda: [made("words.cpp", "g++", "-O2"), "1"]),
    Case("cc1plus", compiling),
]
FURTHER = [
    Case("openssl", lambda: ["openssl", "dgst", "-sha512", text()]),
    Case("openblas", lambda: [made("product.c", "gcc", "-O2", "-l:libopenblas.so.0")]),
    Case("rust", lambda: ["hexyl", "--length=512", text()], is_random=True),
    Case("go", ranking, has_threads=True),
    Case("fortran", lambda: [made("waves.f90", "gfortran", "-O2")]),
]
CASES = OF_SPEED_SET + FURTHER

# Why a function's counts may differ under valgrind: patterns for "module function".
REASONS = {
    "valgrind gives no vDSO, and another auxiliary vector": r"\[vdso\] .*|libc\S* _*(clock_gettime|getauxval"
    r"|time\w*|gettimeofday\w*|sysconf)|\S* runtime\.(vdso|nanotime|walltime|sysauxv|sysargs).*",
    "the loader reads those, and the processor's features": r"ld-linux\S* .*",
    "callgrind leaves out the last block": r"libc\S* _[eE]xit|\S* runtime\.exit.*",
    "Go's scheduler goes by the clock": r"ranking (runtime|internal/cpu|gogo|gosave|aeshash|setg).*",
}
ASKS_PROCESSOR = "asks what the processor has"
VARIES = "differs between runs of callgrind too, with addresses or random seeds"
OTHER = "other"

Row = dict[str, str]


def starting(variables: dict[str, str]) -> Command:
    return ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]


def own_variables() -> dict[str, str]:
    return VARIABLES | {"XDG_CACHE_HOME": str(OWN / "whole-exact-cache")}


@functools.cache
def environment() -> dict[str, str]:
    """What a program finds under valgrind, which adds some variables and preloads a library."""
    listing = callgrind.profile_all(["env"], starting(own_variables())).output.decode()
    return dict(line.split("=", 1) for line in listing.splitlines())


def report(by: str) -> list[Row]:
    text = run([DBMBPF, "report", RECORDING, "--by", by, "--format", "csv"]).decode()
    return [row for row in csv.DictReader(io.StringIO(text)) if row["basis"] == "counted"]


def record(command: Command) -> list[Row]:
    recorder: Command = [DBMBPF, "record", "--modules", "all", "-o", RECORDING, "--"]
    run([*starting(environment()), *SAME_ADDRESSES, *recorder, *command])
    return report("function")


def profile(command: Command, move: int = 0) -> profiled.Profiled:
    """Each move gives other addresses to the heap, the libraries and the stack."""
    launcher = starting(own_variables() | ({"PATH": os.defpath + ":" * 333 * move} if move else {}))
    options = ["--run-libc-freeres=no", "--run-cxx-freeres=no"]
    options += [f"--aspace-minaddr={0x4000000 + 0x12345000 * move:#x}"]
    done = callgrind.profile_all(command, launcher, options)
    if done.status or not done.modules:
        raise BenchError(f"{command[0]} failed under callgrind:\n{done.log}")
    return profiled.count(done)


def unequal(true: ModuleCounts, reported: ModuleCounts, unknown_traffic: set[Place]) -> set[Place]:
    def figures(counts: ModuleCounts, place: Place) -> list[int]:
        known = [name for name in COLUMNS if place not in unknown_traffic or name not in TRAFFIC]
        return [counts[place][name] if place in counts else 0 for name in known]

    return {
        place for place in true.keys() | reported.keys() if figures(true, place) != figures(reported, place)
    }


def is_seen_by_callgrind(row: Row) -> bool:
    return row["module"] == modules.VDSO or int(row["address"], 16) in modules.module_at(row["module"]).text


def instructions(counts: ModuleCounts, places: set[Place]) -> int:
    return sum(counts[place]["instructions"] for place in places & counts.keys())


def explain(
    places: set[Place], names: dict[Place, str], command: Command, true: ModuleCounts
) -> dict[str, set[Place]]:
    asking = modules.tally(row for row in report("function,op") if row["op"] == "cpuid")
    groups = defaultdict(set)
    for place in places:
        title = f"{Path(place[0]).name} {names.get(place, '')}"
        known = (reason for reason, pattern in REASONS.items() if re.fullmatch(pattern, title))
        groups[ASKS_PROCESSOR if place in asking else next(known, OTHER)].add(place)
    for move in range(1, MOVED_RUNS + 1):
        if groups[OTHER]:
            groups[VARIES] |= groups[OTHER] & unequal(true, profile(command, move).functions, set())
            groups[OTHER] -= groups[VARIES]
    return {reason: group for reason, group in sorted(groups.items()) if group}


def show(places: set[Place], true: ModuleCounts, reported: ModuleCounts, names: dict[Place, str]) -> None:
    def excess(place: Place) -> int:
        return instructions(reported, {place}) - instructions(true, {place})

    for place in sorted(places, key=lambda place: -abs(excess(place)))[:SHOWN_FUNCTIONS]:
        whole = instructions(true, {place})
        print(
            f"        {modules.name_of(place)} {names.get(place, '')[:60]}: {excess(place):+,} on {whole:,}"
        )


def check(case: Case, steps: int) -> bool:
    command = case.command()
    if not (program := shutil.which(command[0])):
        raise BenchError(f"there is no {command[0]}: run tools/install-deps bench")
    command[0] = program
    rows = record(command)
    whole, reported = modules.tally(rows), modules.tally(row for row in rows if is_seen_by_callgrind(row))
    names = {place: row["function"] for row in rows for place in modules.tally([row])}
    true = profile(command)
    different = unequal(true.functions, reported, true.unknown_traffic)
    total = instructions(whole, set(whole))
    stepped = (
        step_through(command, environment()).functions if total <= steps and not case.has_threads else None
    )
    wrong = unequal(stepped, whole, set()) if stepped else set()

    equal = reported.keys() - different
    share = instructions(reported, equal) / instructions(reported, set(reported))
    by_steps = f"{len(whole.keys() - wrong)}/{len(whole)}" if stepped else ""
    print_row(case.name, f"{total:,}", f"{len(equal)}/{len(reported)}", f"{share:.2%}", by_steps, width=16)
    for reason, places in explain(different, names, command, true.functions).items():
        excess = instructions(reported, places) - instructions(true.functions, places)
        print(f"    {reason}: {len(places)} functions, {excess:+,} instructions")
        if reason == OTHER:
            show(places, true.functions, reported, names)
    if stepped and wrong:
        print("    unlike single steps:")
        show(wrong, stepped, whole, names)
    return all(row["exact"] == "true" for row in rows) and (not wrong or case.is_random)


def main(cases: list[Case], steps: int) -> bool:
    print("Functions whose counts are all equal, and below them why the others differ from callgrind's.\n")
    print_row("", "instructions", "as callgrind", "their share", "as single steps", width=16)
    failed = [case for case in cases or CASES if not check(case, steps)]
    return not failed
