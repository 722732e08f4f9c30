"""Every way to link gives a program that counts right, or is refused with the reason."""

from pathlib import Path

import pytest

from harness import machine
from harness.commands import (
    CLANG,
    DRIVERS,
    GCC,
    PROGRAMS,
    build,
    column,
    compile_to,
    error_of,
    library_of,
    record,
    run,
    spent,
    write,
)
from harness.scenes import (
    INCLUDE,
    assert_whole,
    in_vm,
    object_of,
    plugin,
    puppet_with,
    spending,
    spent_in_spend,
)

pytestmark = pytest.mark.modules("annotated")

CC, CXX = DRIVERS[".c"], DRIVERS[".cpp"]
LINKERS = ["bfd", "gold", "lld", "mold"]
FOLDING_LINKERS = ["gold", "lld", "mold"]
MAIN = "int main(void) { spend(opaque(12)); }"

SHAPES = ["-fPIE -pie", "-fno-pic -no-pie", "-static", "-static-pie", "-fPIC -shared"]
LINKS = [
    *(
        f"{shape} -fuse-ld={linker}"
        for shape in SHAPES
        for linker in LINKERS
        if (shape, linker) != ("-static-pie", "gold")
    ),
    *(f"-ffunction-sections -fdata-sections -Wl,--gc-sections -fuse-ld={linker}" for linker in LINKERS),
    *(f"-ffunction-sections -Wl,--icf=all -fuse-ld={linker}" for linker in FOLDING_LINKERS),
    "-static -ffunction-sections -Wl,--gc-sections",
    "-static -ffunction-sections -Wl,--gc-sections,--icf=all -fuse-ld=mold",
    "-flto",
    "-flto=thin",
    "-flto -fPIC -shared",
    "-flto=thin -fPIC -shared",
    "-flto -static",
    "-fcf-protection",
    "-fcf-protection -fPIC -shared",
    "-fno-plt -Wl,-z,now,-z,relro",
    "-Wl,--build-id=none",
    "-s",
]


def assert_counts_right(recorded, program):
    """With two object files, a thread and a child, so that every part of the runtime is needed."""
    with recorded(program) as puppet:
        puppet.ask("work", 1)
        puppet.ask("work-in-new-thread", 20)
        puppet.ask("work-in-child", 300)
        puppet.ask("enter")
        puppet.ask("scope", "named")
        puppet.ask("leave")
    assert spent_in_spend() == {"work": 3210, "long": 10, "named": 10}
    assert_whole()


@pytest.mark.parametrize("flags", [*LINKS, in_vm("-static -fuse-ld=lld -s")])
def test_link(recorded, flags):
    assert_counts_right(recorded, puppet_with("names.c", *flags.split()))


@pytest.mark.parametrize("sanitizer", ["address", "undefined", "thread", "memory"])
def test_sanitizer(recorded, sanitizer):
    flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
    machine.need(f"a machine that runs {flags[0]}", build("echo.c", *flags, compilers=CLANG, name="trial"), 0)
    assert_counts_right(recorded, puppet_with("names.c", *flags))


def test_sanitizer_still_finds_faults_in_twins():
    source = spending(
        "fault.c",
        "#include <stdlib.h>",
        'int main(void) { DBMBPF_SCOPE("a"); spend(3); return ((char *)malloc(1))[opaque(1)]; }',
    )
    done = record(build(source, "-O0", "-fsanitize=address"), status=1)
    assert "heap-buffer-overflow" in done.stderr
    assert spent() == {"a": 3}


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("strip", ["strip", "llvm-strip-15"])
def test_stripped_program(recorded, strip, linker):
    program = puppet_with("names.c", "-g", f"-fuse-ld={linker}")
    run(strip, program)
    assert_counts_right(recorded, program)
    assert spent("function") == {"spend": 3220}


@pytest.mark.parametrize("strip", ["strip --strip-unneeded", "llvm-strip-15"])
def test_stripped_library(recorded, strip):
    program, library = puppet_with("loader.c"), plugin("stripped", "-g")
    run(*strip.split(), library)
    with recorded(program) as puppet:
        puppet.ask("load", library)
        puppet.ask("call", 7)
    assert spent()["stripped"] == 7


def split_off_debug_file(program, place):
    place.parent.mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", program, place)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={place}", program)


@pytest.mark.parametrize("place", ["program.debug", ".debug/program.debug"])
def test_lines_come_from_a_separate_debug_file(recorded, place):
    program = puppet_with("names.c", "-g")
    split_off_debug_file(program, Path(place))
    assert_counts_right(recorded, program)
    Path(place).unlink()
    by_line = spent("line")
    assert all("spend.h:" in line for line in by_line)
    assert sum(by_line.values()) == 3220


def test_debug_file_of_another_build_is_not_used(recorded):
    program, other = puppet_with("names.c", "-g"), puppet_with("names.c", "-g", "-O0", name="other")
    split_off_debug_file(program, Path("program.debug"))
    run("objcopy", "--only-keep-debug", other, "program.debug")
    assert_counts_right(recorded, program)
    assert spent("line") == {"(unknown)": 3220}


@pytest.mark.parametrize("linker", LINKERS)
def test_partial_link(recorded, linker):
    parts = [object_of(source, "-ffunction-sections") for source in ["puppet.c", "parts/names.c"]]
    run(CC, "-r", f"-fuse-ld={linker}", *parts, "-o", "both.o")
    run(CC, "both.o", f"-fuse-ld={linker}", "-Wl,--gc-sections", "-o", "program")
    assert_counts_right(recorded, Path("program").resolve())


@pytest.mark.parametrize("warmer", [CC, CLANG[".c"]], ids=["by-dbmbpf", "by-clang"])
def test_warm_thinlto_cache(warmer):
    """Clang's entries are for the very same bitcode, and have no twins."""
    run(CC, "-O2", "-flto=thin", "-c", spending("plain.c", MAIN))
    link = [
        "-O2",
        "-flto=thin",
        "-fuse-ld=lld-15",
        "-Wl,--thinlto-cache-dir=cache",
        "plain.o",
        "-o",
        "program",
    ]
    run(warmer, *link)
    assert list(Path("cache").rglob("llvmcache-*"))
    assert run(CC, *link).stderr == ""
    record("./program")
    assert spent() == {"(all)": 12}


@pytest.mark.parametrize("modes", [("notes", "count"), ("count", "notes")], ids="-".join)
def test_thinlto_cache_keeps_kinds_of_build_apart(modes):
    for mode in modes:
        flags = [f"--dbmbpf={mode}", "-O2", "-flto=thin"]
        run(CC, *flags, "-c", spending("plain.c", MAIN))
        run(CC, *flags, "-Wl,--thinlto-cache-dir=cache", "plain.o", "-o", mode)
    assert "main.dbmbpf" in run("nm", "count").stdout
    assert "main.dbmbpf" not in run("nm", "notes").stdout


@pytest.mark.parametrize("linker", ["bfd", "gold", "mold"])
def test_lto_with_another_linker_is_refused(linker):
    message = error_of(CC, "-flto", f"-fuse-ld={linker}", PROGRAMS / "echo.c", "-o", "program")
    assert "-fuse-ld=lld" in message
    assert not Path("program").exists()


def test_link_with_nothing_to_count_gets_a_warning():
    assert (
        "nothing in program can be counted"
        in run(CC, object_of("echo.c", compilers=GCC), "-o", "program").stderr
    )


def test_linker_script_may_discard_the_notes():
    write("script", "SECTIONS { /DISCARD/ : { *(.note.dbmbpf*) } } INSERT AFTER .text;")
    assert "can be counted" in run(CC, spending("main.c", MAIN), "-Wl,-T,script", "-o", "program").stderr
    run("./program")


@pytest.mark.parametrize("compiler", ["gcc", "clang-15"])
def test_annotated_objects_need_the_driver_to_link(compiler):
    assert "__dbmbpf_" in error_of(compiler, object_of("echo.c"), "-o", "program")


@pytest.mark.parametrize("linker", LINKERS)
def test_collected_functions_take_their_notes_along(linker):
    source = spending("main.c", "void unwanted(void) { spend(5); }", MAIN)
    program = build(source, "-O2", "-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}")
    record(program)
    assert spent() == {"(all)": 12}
    if linker not in ("gold", "mold"):  # these keep whatever a note refers to
        assert "unwanted" not in run("nm", program).stdout


@pytest.mark.parametrize("folding", ["safe", "all"])
@pytest.mark.parametrize("linker", FOLDING_LINKERS)
def test_identical_functions_are_counted_once_each(linker, folding):
    source = spending(
        "main.c",
        *(f"NOINLINE long {name}(long n) {{ spend(n); return n * 3; }}" for name in ["one", "two"]),
        'int main(void) { DBMBPF_SCOPE("a");',
        "return one(opaque(1)) + two(opaque(20)) + two(opaque(300)) != 963; }",
    )
    program = build(source, "-O2", "-ffunction-sections", f"-Wl,--icf={folding}", f"-fuse-ld={linker}")
    run(program)
    record(program)
    assert spent() == {"a": 321}
    calls = column("calls", "function")
    assert (calls["one"], calls["two"]) == (1, 2)


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fPIC -shared", "-O2 -flto", "-Os --dbmbpf=notes"])
@pytest.mark.parametrize("folding", ["safe", "all"])
@pytest.mark.parametrize("linker", FOLDING_LINKERS)
def test_identical_static_functions_keep_their_rows(linker, folding, flags):
    """These have no gate, so nothing in their code tells them apart."""
    if "-flto" in flags and linker != "lld":
        pytest.skip("only lld can run the pass")
    sources = [
        spending(
            f"{name}.c",
            f"NOINLINE static void step_{name}(volatile long *sum) {{ *sum += 7; }}",
            f"void {name}(void) {{ long x = 0; for (long i = opaque({calls}); i; i--) step_{name}(&x); }}",
        )
        for name, calls in [("one", 3), ("two", 40)]
    ]
    main = spending("main.c", "void one(void), two(void);", "int main(void) { one(); two(); }")
    program = build(
        main, *sources, *flags.split(), "-ffunction-sections", f"-Wl,--icf={folding}", f"-fuse-ld={linker}"
    )
    symbols = run("nm", library_of(program) if "-shared" in flags else program).stdout.splitlines()
    assert len({line.split()[0] for line in symbols if line.endswith(("step_one", "step_two"))}) == 2
    if "notes" not in flags:
        record(program)
        calls = column("calls", "function")
        assert (calls["step_one"], calls["step_two"]) == (3, 40)


@pytest.mark.parametrize("build_id", ["none", "0x12345678"])
def test_libraries_with_one_build_id_are_told_apart(recorded, build_id):
    """They differ in one opcode, so even their notes are the same."""
    libraries = []
    for name, operation in [("adds", "addsd %%xmm0, %%xmm0"), ("jumps", "movq (%%rsp), %%rax")]:
        source = write(
            "plugin.c", f'long plugin_spend(void) {{ __asm__("{operation}" ::: "rax", "xmm0"); return 0; }}'
        )
        libraries.append(
            compile_to(f"{name}.so", CC, source, "-O2", "-fPIC", "-shared", f"-Wl,--build-id={build_id}")
        )
    with recorded(puppet_with("loader.c"), "--all-code") as puppet:
        for library, times in zip(libraries * 2, [1, 20, 300, 4], strict=True):
            puppet.ask("reload", f"{times} {library}")
    assert column("calls", "function")["plugin_spend"] == 325
    assert column("read_bytes", "function")["plugin_spend"] == 8 * (325 + 24)  # each return reads too
    assert_whole()


def test_library_without_a_build_id_takes_its_old_counters_again():
    """More often than there is room for modules."""
    library = plugin("inner", "-Wl,--build-id=none")
    record(puppet_with("loader.c"), input=f"reload 1100 {library}\n")
    assert spent()["inner"] == 11000
    assert_whole()


@pytest.mark.parametrize("gc", [[], ["-Wl,--gc-sections"]], ids=["whole", "gc"])
@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("order", ["gcc.o ours.o", "ours.o gcc.o", "other.o ours.o"])
def test_inline_function_that_several_objects_have(order, linker, gc):
    """The linker keeps the first copy. If that is GCC's, only what it calls can be counted."""
    shared = "void leaf(long); inline NOINLINE long shared(long n) { leaf(n); return n; }"
    other = spending("other.cpp", shared, "long other(long n) { return shared(n) + 1; }")
    ours = spending(
        "ours.cpp",
        shared,
        "long other(long); NOINLINE void leaf(long n) { spend(n); }",
        'int main() { DBMBPF_SCOPE("a"); return shared(opaque(1)) + other(20) != 22; }',
    )
    run(GCC[".cpp"], "-O2", INCLUDE, "-c", other, "-o", "gcc.o")
    run(CXX, "-O2", "-c", ours, other)
    run(CXX, *order.split(), f"-fuse-ld={linker}", *gc, "-o", "program")
    run("./program")
    record("./program")
    assert spent() == {"a": 21}
    assert column("calls", "function").get("_Z6sharedl") == (None if order.startswith("gcc") else 2)


@pytest.fixture
def wrapped():
    """Within its own file a call is not wrapped, except by lld."""
    real = spending(
        "real.c", "NOINLINE void job(void) { spend(1); }", "void near(void) { job(); escape(0); }"
    )
    main = spending(
        "main.c",
        "void job(void), near(void), __real_job(void);",
        "void __wrap_job(void) { spend(20); __real_job(); }",
        'int main(void) { DBMBPF_SCOPE("a"); job(); near(); }',
    )
    return ["-O2", real, main, "-Wl,--wrap=job", "-o", "program"]


@pytest.mark.parametrize(("linker", "units"), [("bfd", 22), ("gold", 22), ("lld", 42), ("mold", 22)])
def test_wrap(wrapped, linker, units):
    run(CC, *wrapped, f"-fuse-ld={linker}")
    record("./program")
    assert spent() == {"a": units}


@pytest.mark.parametrize("linker", LINKERS)
def test_twin_calls_the_first_of_multiple_definitions(linker):
    first = spending("first.c", "void job(void) { spend(20); }")
    second = spending("second.c", "NOINLINE void job(void) { spend(1); }", "int main(void) { job(); }")
    run(CC, "-O2", first, second, f"-fuse-ld={linker}", "-Wl,-z,muldefs", "-o", "program")
    record("./program")
    assert spent() == {"(all)": 20}


@pytest.mark.parametrize(
    "flags", ["-O2", "-O2 -fno-plt", "-O2 -fPIC -shared -Wl,-Bsymbolic", "-Os -fuse-ld=lld"]
)
def test_twins_in_different_files_call_each_other_directly(flags):
    callee = spending("callee.c", "void job(void) { spend(20); }", "void last(void) { spend(1); }")
    caller = spending(
        "caller.c",
        "void job(void), last(void);",
        "NOINLINE void both(void) { job(); last(); }",
        "int main(void) { both(); }",
    )
    program = build(caller, callee, *flags.split())
    module = library_of(program) if "-shared" in flags else program
    listing = run("objdump", "--disassemble=both.dbmbpf", module).stdout
    assert "<job.dbmbpf>" in listing
    assert "<last.dbmbpf>" in listing
    record(program)
    assert spent() == {"(all)": 21}


@pytest.mark.parametrize("linker", LINKERS)
def test_twin_calls_the_function_that_overrides_a_weak_one(linker):
    weak = spending(
        "weak.c", "__attribute__((weak)) void job(void) { spend(1); }", "int main(void) { job(); }"
    )
    strong = spending("strong.c", "void job(void) { spend(20); }")
    record(build(weak, "-O2", strong, f"-fuse-ld={linker}"))
    assert spent() == {"(all)": 20}
