"""The clock of a --dbmbpf=bbv build keeps time however the program is built, and whatever interrupts it."""

import pytest

from harness.commands import CLANG, DRIVERS, PROGRAMS, build, compile_to, record, run
from test_vectors import BBV, INTERVAL, LENGTH, MAX_LATE, Export, lengths

pytestmark = pytest.mark.modules("annotated")


@pytest.mark.parametrize("through_text", [False, True], ids=["direct", "assembled"])
@pytest.mark.parametrize("code_model", ["-fPIE", "-fPIC"])
def test_sizes_that_only_the_link_tells(code_model, through_text):
    driver, flags = DRIVERS[".c"], ["-O2", code_model, BBV]
    source = PROGRAMS / "clock_sizes.c"
    if through_text:
        source, flags = compile_to("program.s", driver, source, "-S", *flags), []
    program = compile_to("program", driver, source, *flags)
    assert record(program, options=INTERVAL).stdout == run(program).stdout
    export = Export()
    export.assert_adds_up()
    export.assert_even()


def with_plain_part(source, *flags):
    plain = compile_to("plain.o", CLANG[".c"], PROGRAMS / source, "-O2", "-c", "-DPLAIN", *flags)
    return build(source, "-O2", BBV, plain, *flags)


@pytest.mark.parametrize("code_model", ["-fPIE", "-fPIC"])
def test_unwinding_from_every_instruction(code_model):
    program = with_plain_part("clock_unwinding.c", "-fno-omit-frame-pointer", code_model)
    failures, _, steps = record(program, options=["--interval", "100", "--cti"]).stdout.split()
    assert int(failures) == 0
    assert int(steps) > 2 * int(run(program).stdout.split()[-1])


def test_the_clock_runs_on_after_a_jump_out_of_it():
    record(with_plain_part("clock_jumps.c"), options=INTERVAL)
    export = Export()
    export.assert_adds_up()
    # The last call of work() is left in peace. A jump out of a cut may leave that one uneven.
    calm = lengths(export.files["thread-1.bb"])[-51:-1]
    assert [LENGTH <= length <= LENGTH + MAX_LATE for length in calm] == [True] * 50
