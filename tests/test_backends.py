"""report --backend. test_install.py runs the tutorial."""

import re
from collections import Counter

import pytest

from harness.commands import DBMBPF, PROGRAMS, ROOT, build, compile_to, error_of, record, report, run, write

LIBRARY = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
NESTED = """#include <dbmbpf.h>
static volatile int sink;
__attribute__((noinline)) static void work(int n) { for (int i = 0; i < n; i++) sink += i; }
int main(void) {
    for (int i = 0; i < 100; i++) {
        DBMBPF_SCOPE("outer");
        work(sink % 2 + 50);
        { DBMBPF_SCOPE("inner"); work(200); }
    }
}
"""


@pytest.fixture
def _nested():
    compile_to("echo.so", "g++", PROGRAMS / "echo_backend.cpp", "-std=c++17", *LIBRARY)
    record(build(write("nested.c", NESTED), "-O1", "--dbmbpf=bbv"), options=["--interval", "10k"])


def backend_from(text):
    source = write("backend.c", f"#include <dbmbpf_backend.h>\n{text}")
    return compile_to("backend.so", "gcc", source, *LIBRARY)


@pytest.mark.usefixtures("_nested")
def test_backend_is_given_what_the_report_and_the_vectors_have():
    lines = [line.split("\t") for line in run(DBMBPF, "report", "--backend", "echo.so").stdout.splitlines()]
    assert list(Counter(line[0] for line in lines)) == ["start", "region", "block", "interval", "shutdown"]
    assert lines[0] == ["start", "dbmbpf.data"]

    def calls(kind):
        return [line[1:] for line in lines if line[0] == kind]

    columns = ("region", "entries", "instructions", "self_instructions", "bytes")
    assert sorted(calls("region")) == sorted([*(row[c] for c in columns), "1"] for row in report("region"))

    own, whole = Counter(), Counter()
    for region, function, decoded, nested, counted in calls("block"):
        assert decoded == counted
        own[region, function] += int(decoded)
        whole[region, function] += int(decoded) + int(nested)
    for row in report("region,function"):
        assert own.pop((row["region"], row["function"])) == int(row["self_instructions"])
        assert whole[row["region"], row["function"]] == int(row["instructions"])
    assert not own

    vectors = run(DBMBPF, "bbv").stdout.splitlines()
    lengths = [str(sum(map(int, re.findall(r":\d+:(\d+)", vector)))) for vector in vectors]
    assert len(lengths) > 5
    assert calls("interval") == [[length, length] for length in lengths]


@pytest.mark.usefixtures("_nested")
def test_failure_in_any_callback_ends_the_report():
    for callback in ("start", "region", "block", "interval", "shutdown"):
        done = run(DBMBPF, "report", "--backend", "echo.so", "--backend-arg", callback, status=1)
        assert "echo.so failed: as asked" in done.stderr
        assert done.stdout.splitlines()[-1].startswith(callback)
        assert len(re.findall(f"^{callback}", done.stdout, re.MULTILINE)) == 1


@pytest.mark.usefixtures("_nested")
def test_callbacks_are_optional():
    backend = backend_from("DBMBPF_BACKEND(backend) { return backend->argument; }")
    assert run(DBMBPF, "report", "--backend", backend).stdout == ""


@pytest.mark.usefixtures("_nested")
def test_estimates_and_missing_intervals_are_said():
    record("./program", options=["--every", "4"])
    done = run(DBMBPF, "report", "--backend", "echo.so")
    assert "no intervals" in done.stderr
    assert re.search(r"^region\touter\t100\t.*\t0$", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not export dbmbpf_backend_version"),
        ("const uint32_t dbmbpf_backend_version = 1;", "does not export dbmbpf_backend_start"),
        ("const uint32_t dbmbpf_backend_version = 99;", "version 99"),
        ("const char *absent(void *); DBMBPF_BACKEND(b) { return absent(b); }", "undefined symbol: absent"),
    ],
)
def test_library_that_does_not_fit_is_refused(text, cause):
    assert cause in error_of(DBMBPF, "report", "--backend", backend_from(text))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--backend", "absent.so"], "absent.so: No such file"),
        (["--backend", "."], "not a file"),
        (["--backend", PROGRAMS / "host.c"], "-shared"),
        (["--backend", "a.so", "--format", "csv"], "leave out"),
        (["--backend", "a.so", "--by", "line"], "leave out"),
        (["--backend-arg", "x"], "--backend"),
    ],
)
def test_wrong_use_is_refused(options, cause):
    assert cause in error_of(DBMBPF, "report", *options)


TRACE_PRINTER = r"""#include <stdio.h>
static const char *print(void *failure, const struct dbmbpf_trace *trace) {
    for (size_t i = 0; i < trace->reference_count; i++) {
        const struct dbmbpf_reference *one = &trace->references[i];
        printf("%s %c %lu %lu %lu %lu\n", trace->region, "IRW"[one->access], one->address, one->bytes,
               one->instruction, one->count);
    }
    return failure;
}
DBMBPF_BACKEND(backend) {
    backend->trace = print;
    backend->wants_fetches = FETCHES;
    backend->data = (void *)backend->argument;
    return NULL;
}
"""


@pytest.mark.parametrize("fetches", [0, 1])
def test_backend_is_given_the_references_of_a_trace(fetches):
    command = [DBMBPF, "report", "--backend", backend_from(TRACE_PRINTER.replace("FETCHES", str(fetches)))]
    program = build(write("nested.c", NESTED), "-O1", "--dbmbpf=trace")
    record(program, options=["--trace"])
    lines = [line.split() for line in run(*command).stdout.splitlines()]
    sums, fetched = Counter(), None
    for region, access, address, size, instruction, count in lines:
        fetched = address if access == "I" else fetched
        assert instruction == fetched or not fetches
        sums[region, access] += int(count)
        sums[region, access, "bytes"] += int(size)
    for row in report("region"):
        region = row["region"]
        assert bool(sums[region, "I"]) == fetches
        assert [sums[region, "R"], sums[region, "W"]] == [int(row["self_loads"]), int(row["self_stores"])]
        assert sums[region, "R", "bytes"] + sums[region, "W", "bytes"] == int(row["self_bytes"])
    [(_, writes_to_sink)] = Counter(line[2] for line in lines if line[:2] == ["inner", "W"]).most_common(1)
    assert writes_to_sink == 100 * 200
    assert "failed: enough" in error_of(*command, "--backend-arg", "enough")
    record(program)
    assert "got no references" in run(*command).stderr
