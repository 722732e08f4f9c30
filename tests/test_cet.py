"""With -fcf-protection a program keeps its marking for IBT and shadow stacks, and the marking is true."""

import functools
import re

import pytest
from elftools.elf.elffile import ELFFile

from checker.counts import measure
from harness.commands import CLANG, DRIVERS, PROGRAMS, ROOT, build, compile_to, record, report, run, write

pytestmark = pytest.mark.modules("annotated")

record_all = functools.partial(record, options=["--all-code"])
FEATURES = {"full": "IBT, SHSTK", "branch": "IBT", "return": "SHSTK", "none": None}


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("shape", ["-shared -fPIC -nostdlib", "-nostartfiles -e start"])
@pytest.mark.parametrize("protection", FEATURES)
def test_link_is_marked_as_its_objects_are(protection, shape, linker):
    source = write("start.c", "void start(void) {}\n")
    flags = [f"-fcf-protection={protection}", f"-fuse-ld={linker}", *shape.split()]
    strict = ["-Wl,-z,cet-report=error"] if protection == "full" else []
    run(DRIVERS[".c"], *flags, *strict, source, "-o", "output")
    marking = re.search(r"x86 feature: (.*)", run("readelf", "--notes", "output").stdout)
    assert (marking and marking[1]) == FEATURES[protection]


def own_code(program):
    """From the first function of the program's own to the end of the twins."""
    with program.open("rb") as file:
        elf = ELFFile(file)
        twins = elf.get_section_by_name(".dbmbpf.text")
        return elf.get_section_by_name(".text")["sh_addr"], twins["sh_addr"] + twins["sh_size"]


@pytest.mark.parametrize(
    ("flags", "launcher"),
    [
        ("-O2", run),
        ("-O0", record_all),
        ("-O2", record_all),
        ("-O2 -fPIC", record_all),
        ("-O2 --dbmbpf=bbv", record_all),
    ],
)
def test_indirect_branches_and_returns_obey_it(flags, launcher):
    enforcer = compile_to("enforcer", CLANG[".c"], PROGRAMS / "enforcer.c", "-O2", "-lZydis")
    program = build("indirect.cpp", "-fcf-protection", "-no-pie", "-Wl,-z,now", *flags.split())
    result, *breaches, summary = launcher(enforcer, *own_code(program), program, "stop").stdout.splitlines()
    assert f"{result}\n" == run(program).stdout
    assert not breaches
    branches, returns = map(int, summary.split()[1:])
    assert branches >= 20
    assert returns >= 20


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fcf-protection"])
def test_computed_goto_with_no_free_register_is_counted(flags):
    markers = [f"-I{ROOT}/include", "-include", PROGRAMS / "marker_lines.h"]
    plain = build("indirect.cpp", *flags.split(), *markers, compilers=CLANG, name="plain")
    program = build("indirect.cpp", *flags.split())
    assert re.search(r"pop +%rcx\n.*jmp +\*%rax", run("objdump", "-d", program).stdout)
    assert record(program, options=["--all-code", "--cti"]).stdout == run(plain).stdout
    truth = measure([plain])
    rows = [row for row in report("function") if "by_any_labels" in row["function"]]
    (name,) = (name for name in truth.functions if "by_any_labels" in name)
    assert int(rows[0]["instructions"]) == truth.functions[name]["instructions"]
