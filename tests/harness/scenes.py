"""Builds puppets and libraries, records them by launch or by attach, and checks the report for losses."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness.commands import (
    DBMBPF,
    DRIVERS,
    PROGRAMS,
    ROOT,
    build,
    compile_to,
    document,
    launcher,
    run,
    spent,
    write,
)
from harness.live import Collector, Puppet

INCLUDE = f"-I{ROOT / 'include'}"


def in_vm(*values):
    """A case of a parametrized test that the VM runs too."""
    return pytest.param(*values, marks=pytest.mark.kernel)


def puppet_with(part, *flags, compilers=DRIVERS, name="program"):
    """Builds the puppet with a file from programs/parts."""
    return build(
        "puppet.c", PROGRAMS / "parts" / part, "-O2", INCLUDE, *flags, compilers=compilers, name=name
    )


def object_of(source, *flags, compilers=DRIVERS):
    source = PROGRAMS / source
    return compile_to(f"{source.stem}.o", compilers[source.suffix], source, "-c", "-O2", INCLUDE, *flags)


def plugin(name, *flags, compilers=DRIVERS):
    """Builds programs/plugin.c as the library NAME.so, whose region is NAME."""
    arguments = [PROGRAMS / "plugin.c", "-O2", "-fPIC", "-shared", INCLUDE, f'-DNAME="{name}"', *flags]
    return compile_to(f"{name}.so", compilers[".c"], *arguments)


def spending(name, *lines):
    """Writes a source file that may use markers and spend()."""
    return write(name, "\n".join([f'#include "{PROGRAMS}/spend.h"', "#include <dbmbpf.h>", *lines, ""]))


def by_pid(expected):
    return {str(pid): units for pid, units in expected.items()}


def children_of(pid):
    listed = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True, check=False)
    return [int(child) for child in listed.stdout.split()]


def innermost(pid):
    """The PID, in the test's own namespace, of the last process in a chain of wrappers."""
    children = children_of(pid)
    return innermost(children[0]) if children else pid


def kilobytes(pid, field):
    """A size from /proc/PID/status, such as VmRSS."""
    return int(re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def spent_in_spend():
    """`spent()` without the indirect calls of other functions, which C++'s headers and -fno-plt add."""
    return {
        region: units for (region, function), units in spent("region,function").items() if "spend" in function
    }


def so_far():
    """The report of a recording that is under way, as text. It is empty until the first commit."""
    return run(DBMBPF, "report", "--format", "csv", status=None).stdout


def report_so_far(*options):
    """The JSON report of a recording that is under way. It has no rows until the first commit."""
    text = run(DBMBPF, "report", "--format", "json", *options, status=None).stdout
    return json.loads(text) if text else {"recording": {}, "rows": [], "notices": []}


def column_so_far(name, by="region"):
    """One column's non-zero figures by row, in a recording that is under way."""
    return {row[by]: row[name] for row in report_so_far("--by", by)["rows"] if row.get(name)}


def notices(*kinds):
    """The text of the report's notices of those kinds, or of all."""
    found = document("report")["notices"]
    return "\n".join(notice["text"] for notice in found if not kinds or notice["kind"] in kinds)


def assert_whole():
    """Asserts that the report calls its counts exact, in the modules that it counted."""
    whole = document("report")
    assert whole["recording"]["counted_exactly"], whole["notices"]


def assert_counted_or_explained(expected, cause, messages=""):
    """Work may be missing only if the collector's messages or the report give the cause."""
    has_recording = Path("dbmbpf.data").exists()
    if not has_recording or spent() != expected:
        said = messages + (notices("loss") if has_recording else "")
        assert re.search(cause, said, re.I), f"{has_recording and spent()} is not {expected}, but: {said}"
        assert not has_recording or all(units <= expected[name] for name, units in spent().items())


class Recorder:
    """Records a puppet by launching it, or by attaching to it. See the fixture `recorded`."""

    def __init__(self, processes, attaches):
        self.processes = processes
        self.attaches = attaches
        self.collector = None  # its process
        self.messages = ""  # what it and the puppet wrote to standard error

    @contextlib.contextmanager
    def __call__(self, program, *options, wrapper=(), before=(), outermost=False, may_fail=False):
        """`before` holds commands to give ahead of an attach; a launch records those too.

        An attach is to the puppet, or with `outermost` to its wrapper. With `may_fail`, dbmbpf may end with
        status 1, at once or later.
        """
        statuses = (0, 1) if may_fail else (0,)
        prefix = [] if self.attaches else launcher(*options)
        with Path("messages").open("w") as log:
            try:
                puppet = Puppet(self.processes, program, [*prefix, *wrapper], stderr=log)
                self.collector = puppet.process
                if self.attaches:
                    pid = puppet.process.pid if outermost else innermost(puppet.process.pid)
                for command in before:
                    puppet.ask(*command)
                if self.attaches:
                    collector = Collector(self.processes, pid, *options, may_refuse=may_fail, stderr=log)
                    self.collector = collector.process
                yield puppet
                if self.attaches:
                    collector.stop(statuses=statuses)
                puppet.process.stdin.close()
                assert puppet.process.wait() in ((0,) if self.attaches else statuses)
            finally:
                self.messages = Path(log.name).read_text()
                print(self.messages)
