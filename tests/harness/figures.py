"""The figures that every command of dbmbpf gives for a recording, to compare one release with another.

A figure is a list of rows. Notices are left out, since their wording may change. Output that has no rows is
reduced to a digest. Run as a module, this prints the figures of the recordings named, for recordings/make.
"""

import hashlib
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from harness.exports import pprof_reader

KEYS = ["region", "thread", "process", "host", "function", "block", "line", "op", "region,function"]
VIEWS = ["by_region", "by_region_thread", "by_function", "by_region_function", "by_function_line"]
# The recordings that are also exported. Between them they fill every section of the HTML page.
EXPORTED = ["events", "every", "cti", "merged", "trace", "vectors-by-clock"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == 0, (command, done.stderr)
    return done.stdout


def digest(data):
    return [{"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}]


def tables_of_document(output):
    """A member that is a single object becomes a table of one row."""
    members = json.loads(output)
    del members["notices"]
    return {name: [rows] if isinstance(rows, dict) else rows for name, rows in members.items()}


def tables_of_page(output):
    data = json.loads(re.search(rb'type="application/json">(.*?)</script>', output)[1])
    tables = {}
    for section in data["sections"]:
        for table in section["tables"]:
            names = [column["name"] or column["heading"] for column in table["columns"]]
            rows = [dict(zip(names, row, strict=True)) for row in table["rows"]]
            tables[f"{section['name']} {table['name']}"] = rows
    return tables


def digest_of_all(output):
    return {"output": digest(output)}


def digest_of_callgrind(output):
    return digest_of_all(re.sub(rb"(?m)^(desc|creator): .*\n", b"", output))


def digest_of_pprof(output):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(output)
        text = output_of(pprof_reader(), "-raw", "-symbolize=none", file.name)
    return digest_of_all(text[text.index(b"Samples:") :])


def rows_of_top(output):
    return {"rows": [{"row": row.decode().split()} for row in re.findall(rb".*%  program .*", output)]}


def commands_for(path):
    """Each command that can read the recording, with the function that finds the figures in its output."""
    kind = path.removesuffix(".data")
    documents = [f"report {path} --by {key}" for key in KEYS]
    others = {}
    if kind != "notes":  # it has only ticks
        documents.append(f"cti {path} --by function")
        others[f"top -n 1 {path}"] = rows_of_top
    if kind in ("second", "every", "attach", "merged"):
        documents += [f"diff launch.data {path} --by {key}" for key in ("region", "region,function")]
    if kind == "cti":
        documents.append(f"cti {path} --by region,site")
    if kind.startswith("trace"):
        documents += [f"cachesim {path} --warm-up 0 --by {key}" for key in ("region", "function", "line")]
        others[f"trace {path}"] = digest_of_all
    if kind.startswith("vectors"):
        documents.append(f"simpoint {path} --write none")
        others[f"bbv {path} --global"] = digest_of_all
    if kind in EXPORTED:
        others[f"report {path} --format html --no-source"] = tables_of_page
        others[f"report {path} --format callgrind"] = digest_of_callgrind
        others[f"report {path} --format pprof"] = digest_of_pprof
        others[f"report {path} --format zray"] = digest_of_all
    if kind in EXPORTED and kind != "every":  # estimates have no timeline
        others[f"report {path} --format perfetto"] = digest_of_all
    return {f"{command} --format json": tables_of_document for command in documents} | others


def folder_commands_for(path):
    """The commands that write files. Each ends in the value of -o, with {} for an empty folder."""
    if path.startswith("trace"):
        return [f"trace {path} --format drmemtrace -o {{}}"]
    if path.startswith("vectors"):
        return [f"bbv {path} -o {{}}", f"simpoint {path} --write both -o {{}}/points"]
    return []


def views_of(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return {view: [dict(row) for row in database.execute(f"SELECT * FROM {view}")] for view in VIEWS}


def figures_of(dbmbpf, path):
    """By the command and the table that gave them. Its last step changes the file: it stores the views."""
    figures = {}
    for command, tables_of in commands_for(path).items():
        for name, rows in tables_of(output_of(dbmbpf, *command.split())).items():
            figures[f"{command}: {name}"] = rows
    for command in folder_commands_for(path):
        with tempfile.TemporaryDirectory() as folder:
            output_of(dbmbpf, *command.format(folder).split())
            figures |= {
                f"{command}: {file.name}": digest(file.read_bytes()) for file in Path(folder).iterdir()
            }
    output_of(dbmbpf, "views", path)
    return figures | {f"views {path}: {view}": rows for view, rows in views_of(path).items()}


if __name__ == "__main__":
    paths = [Path(path).name for path in sys.argv[1:]]
    json.dump({path: figures_of("dbmbpf", path) for path in paths}, sys.stdout)
