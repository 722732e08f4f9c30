"""`inspect` shows a program's notes, and `doctor` the machine's abilities."""

import re
from pathlib import Path

import pytest

from harness import machine
from harness.commands import DBMBPF, DRIVERS, build, document, run, write


def test_regions_with_their_places():
    program = build("scale.c")
    [region] = document("inspect", program)["regions"]
    assert (region["region"], region["function"]) == ("scale", "main")
    assert 'DBMBPF_BEGIN("scale")' in Path(region["file"]).read_text().splitlines()[region["line"] - 1]
    assert re.search(rf"scale .*scale\.c +{region['line']} +main", run(DBMBPF, "inspect", program).stdout)


def test_blocks_with_their_mixes():
    blocks = document("inspect", build("scan.c"), "--function", "main")["blocks"]
    assert {block["function"] for block in blocks} == {"main"}
    assert [sum(block[name] for block in blocks) for name in ["call", "return", "cond"]] == [1, 1, 0]
    # A push and a call; a pop and a return.
    assert [sum(block[name] for block in blocks) for name in ["written_bytes", "read_bytes"]] == [16, 16]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_uncounted_functions_with_their_reasons(level):
    program = build("uncounted.c", level)
    run(program)
    notes = document("inspect", program)
    reasons = {row["function"]: row["reason"] for row in notes["uncounted"]}
    assert reasons.keys() == {"bare", "leaps", "labelled"}
    assert "naked" in reasons["bare"]
    assert "asm goto" in reasons["leaps"]
    assert "symbol" in reasons["labelled"]
    assert {"main", "spend"} <= {row["function"] for row in notes["functions"]}
    assert re.search(r"bare .*naked", run(DBMBPF, "inspect", program).stdout)


def test_a_label_with_the_name_of_a_segment_register_is_a_symbol_too():
    write("label.c", 'int main(void) { __asm__ volatile("es: nop"); }\n')
    run(DRIVERS[".c"], "label.c", "-o", "label")
    [main] = document("inspect", "label")["uncounted"]
    assert "symbol" in main["reason"]


@pytest.mark.privileged
def test_doctor_on_an_able_machine():
    findings = run(DBMBPF, "doctor").stdout
    for ability in ["privileges", "BPF", "uprobes", "clang-15"]:
        assert re.search(rf"^.*\b{ability}\b.*", findings, re.M)
    assert "sudo" not in findings


def test_doctor_tells_an_ordinary_user_how_to_get_the_rest(public_dbmbpf):
    assert "sudo" in run(*machine.as_ordinary_user(), public_dbmbpf, "doctor", status=None).stdout


@pytest.mark.privileged
def test_doctor_on_a_kernel_without_bpf():
    assert "CONFIG_BPF_SYSCALL" in run(build("without_call.c"), DBMBPF, "doctor", status=1).stdout
