"""What the tests of report formats for other tools share: an example with awkward names, and exporting."""

import os
from pathlib import Path

from harness.commands import DBMBPF, build, record, run

# Each name as the program gives it, and as a format without escapes of its own spells it.
NAMES = {
    "=1+1,<script>": "=1+1,<script>",
    "two\nfn=lines": "two\\x0afn=lines",
    "\x1b[31mred": "\\x1b[31mred",
    os.fsdecode(b"bad\xff"): "bad\\xff",
    '(1) "é"\'); DROP TABLE sets': '(1) "é"\'); DROP TABLE sets',
}


def record_example(*flags, options=(), name="program"):
    record(build("exported.c", "-O2", "-g", "-pthread", *flags, name=name), *NAMES, options=options)


def export(format_name):
    """Exports dbmbpf.data, and returns the new file's name."""
    run(DBMBPF, "report", "--format", format_name, "-o", f"out.{format_name}")
    return f"out.{format_name}"


def pprof_reader():
    """Go's own pprof, which Debian does not put on the path."""
    return next(Path("/usr/lib").glob("go-*/pkg/tool/*/pprof"))
