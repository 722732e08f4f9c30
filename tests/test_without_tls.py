"""Annotated code may run where there is no thread-local storage, or none of the thread's own."""

import pytest

from harness.commands import PROGRAMS, build, record, report, run, spent

pytestmark = pytest.mark.modules("annotated")

STATIC = [
    "-static",
    "-static-pie",
    "-static -fPIC",
    "-static -fuse-ld=gold",
    "-static-pie -fuse-ld=lld -Wl,--gc-sections -s",
]


@pytest.mark.parametrize("flags", [*STATIC, "-O0 -static", "-static -flto", "-pie", "-no-pie -Wl,-z,now"])
def test_helper_of_a_resolver(flags):
    program = build("early.c", "-O2", PROGRAMS / "early_helper.c", *flags.split())
    assert run(program).stdout == "6 1\n"
    assert record(program, options=["--all-code"]).stdout == "6 1\n"
    exact = {row["function"]: row["exact"] for row in report("function")}
    assert (exact["find_level"], exact["only_later"], exact["main"]) == ("false", "true", "true")
    record(program)
    assert [row["counted_exactly"] for row in report("region")] == ["true"], (
        "no early call is in a counted region"
    )


@pytest.mark.parametrize("link", [*STATIC, "-pie"])
@pytest.mark.parametrize("without", ["-nostartfiles", "-nostdlib"])
def test_own_entry_point(without, link):
    run(build("own_start.c", "-O2", without, "-e", "start", *link.split()), status=42)


@pytest.mark.parametrize(
    "link",
    [
        "-nostdlib -pie",
        "-nostdlib -static -Wl,--gc-sections -s",
        "-nostartfiles -static -fuse-ld=lld -Wl,--gc-sections",
    ],
)
def test_record_says_that_a_program_lacks_the_c_library(link):
    program = build("own_start.c", "-O2", "-e", "start", *link.split())
    assert f"{program} was linked with -nostdlib, or" in record(program, status=42).stderr


def test_thread_that_shares_its_parents_storage():
    program = build("shared_tls.c")
    run(program, status=42)
    record(program, status=42)
    assert spent() == {"(all)": 134}
