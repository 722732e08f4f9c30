"""The figures that dbmbpf gives for a recording. Run as a module, it prints them for recordings/make."""

import hashlib
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

KEYS = ["region", "thread", "process", "host", "function", "block", "line", "op", "region,function"]
VIEWS = ["by_region", "by_region_thread", "by_function", "by_region_function", "by_function_line"]


def commands_for(name):
    """Each works on the recording `name`. Those with --format json give rows, and the others a stream."""
    tables = [f"report {name} --by {key}" for key in KEYS] + [f"cti {name} --by function"]
    streams = []
    if name == "cti.data":
        tables.append(f"cti {name} --by region,site")
    if name == "second.data":
        tables += [f"diff launch.data {name} --by {key}" for key in ("region", "region,function")]
    if name == "trace.data":
        tables += [f"cachesim {name} --by {key}" for key in ("region", "function", "line")]
        streams.append(f"trace {name}")
    if name.startswith("vectors"):
        streams.append(f"bbv {name} --global")
    return [f"{command} --format json" for command in tables] + streams


def result_of(dbmbpf, command):
    output = subprocess.run([dbmbpf, *command.split()], stdout=subprocess.PIPE, check=True).stdout
    if command.endswith("json"):
        return json.loads(output)["rows"]
    return [{"lines": output.count(b"\n"), "sha256": hashlib.sha256(output).hexdigest()}]


def view_of(name, view):
    with closing(sqlite3.connect(name)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(f"SELECT * FROM {view}")]


def figures_of(dbmbpf, name):
    """Lists of rows, by the command or view that gave them. It stores the views anew."""
    subprocess.run([dbmbpf, "views", name], capture_output=True, check=True)
    figures = {command: result_of(dbmbpf, command) for command in commands_for(name)}
    return figures | {view: view_of(name, view) for view in VIEWS}


if __name__ == "__main__":
    names = [Path(path).name for path in sys.argv[1:]]
    json.dump({name: figures_of("dbmbpf", name) for name in names}, sys.stdout)
