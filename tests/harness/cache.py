"""Built programs, kept by all that went into them. A guest without KVM is too slow to compile its own."""

import functools
import hashlib
import os
import shutil
from pathlib import Path


@functools.cache
def stamp_of_tool(tool):
    """A driver's stamp covers the pass, the header and the runtime beside it."""
    path = Path(shutil.which(tool)).resolve()
    parts = [path, *sorted(part for part in path.parents[1].glob("lib/dbmbpf/**/*") if part.is_file())]
    return [(part.name, part.stat().st_size, int(part.stat().st_mtime)) for part in parts]


@functools.cache
def digest_of_headers(root):
    headers = sorted([*root.glob("tests/programs/**/*.h"), *root.glob("include/**/*.h")])
    return [hashlib.sha256(header.read_bytes()).hexdigest() for header in headers]


def key_of(root, compiler, arguments):
    """An argument that is a Path stands for its contents, wherever it lies."""
    words = [
        (word.name, hashlib.sha256(word.read_bytes()).hexdigest()) if isinstance(word, Path) else word
        for word in arguments
    ]
    everything = stamp_of_tool(str(compiler)), digest_of_headers(root), words
    return hashlib.sha256(repr(everything).encode()).hexdigest()


def keep(built, entry):
    """Other test processes may be looking, so the entry appears whole."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    if os.access(entry.parent, os.W_OK):
        Path(shutil.copy(built, entry.with_suffix(f".{os.getpid()}"))).replace(entry)
