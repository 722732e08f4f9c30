"""The test suites of Debian packages, built with Debian's flags: by clang, dormant, and recorded."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmark.cache import empty
from benchmark.debian import unpack
from benchmark.shell import BUILD, DBMBPF, OWN, BenchError, Command, print_row, recorded, run

CLANG = {"CC": "clang-15", "CXX": "clang++-15"}
DRIVERS = {"CC": str(BUILD / "bin/dbmbpf-cc"), "CXX": str(BUILD / "bin/dbmbpf-c++")}
PASSED = {"PASS", "Passed", "OK"}


@dataclass(frozen=True)
class Suite:
    name: str
    """Of the source package."""
    build: str
    """A shell command, like the next."""
    test: str
    result: str
    """Finds each `test` and its `outcome` in what that prints."""


SUITES = [
    Suite(
        "json-c",
        "cmake -G Ninja -B out -DDISABLE_WERROR=ON -DBUILD_STATIC_LIBS=OFF && ninja -C out",
        "USE_VALGRIND=0 ctest --test-dir out",
        r"Test +#\d+: (?P<test>\S+) \.+[ *]*(?P<outcome>\w+)",
    ),
    Suite(
        "libsigc++-3.0",
        "meson setup out --buildtype=plain -Dbuild-documentation=false -Dbuild-examples=false"
        " && ninja -C out",
        "meson test -C out --no-rebuild",
        r"^ *\d+/\d+ (?P<test>\S+) +(?P<outcome>[A-Z]+)",
    ),
    Suite(
        "libsodium",
        "autoreconf --install && ./configure --disable-static && make -j$(nproc) check TESTS=",
        "make check",
        r"^(?P<outcome>X?PASS|X?FAIL|SKIP|ERROR): (?P<test>\S+)$",
    ),
]


def build(suite: Suite, kind: str, compilers: dict[str, str]) -> Path:
    folder = OWN / "suites" / suite.name / kind
    empty(folder)
    unpack(suite.name, folder)
    run(["sh", "-c", f'eval "$(dpkg-buildflags --export=sh)" && ({suite.build}) >&2'], folder, compilers)
    return folder


def test_command(suite: Suite) -> Command:
    return ["sh", "-c", f"{suite.test} || true"]


def outcomes(suite: Suite, command: Command, folder: Path) -> dict[str, str]:
    # Under sudo, dbmbpf would run the tests as a user who cannot write to the folder.
    printed = run(["env", "--unset=SUDO_UID", *command], folder).decode(errors="replace")
    found = {match["test"]: match["outcome"] for match in re.finditer(suite.result, printed, re.M)}
    if not found:
        raise BenchError(f"no test of {suite.name} ran in {folder}:\n{printed}")
    return found


def summary(found: dict[str, str]) -> str:
    passes = Counter(outcome in PASSED for outcome in found.values())
    return f"{passes[True]} pass, {passes[False]} not"


def is_unchanged(suite: Suite) -> bool:
    plain, annotated = build(suite, "plain", CLANG), build(suite, "annotated", DRIVERS)
    recording = annotated / "tests.data"
    expected = outcomes(suite, test_command(suite), plain)
    found = {
        "dormant": outcomes(suite, test_command(suite), annotated),
        "recorded": outcomes(suite, recorded(test_command(suite), recording), annotated),
    }
    report = json.loads(run([DBMBPF, "report", recording, "--format", "json"]))
    is_exact = report["recording"]["counted_exactly"]
    executed = sum(row["instructions"] or 0 for row in report["rows"])
    cells = [summary(each) for each in [expected, *found.values()]]
    print_row(suite.name[:9], *cells, f"{executed:,}", "yes" if is_exact else "no", width=17)
    for way, each in found.items():
        for test in sorted({test for test, _ in expected.items() ^ each.items()}):
            print(f"    {test}: {expected.get(test)} with clang, but {each.get(test)} when {way}")
    return is_exact and all(each == expected for each in found.values())


def main(suites: list[Suite]) -> bool:
    print_row("", "clang", "dormant", "recorded", "instructions", "exact", width=17)
    failed = [suite.name for suite in suites or SUITES if not is_unchanged(suite)]
    print(f"\nChanged or not exact: {', '.join(failed)}" if failed else "\nAll as with clang.")
    return not failed
