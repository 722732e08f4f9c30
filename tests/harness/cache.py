"""A cache of built test programs, keyed by their sources, flags and compiler.

It saves building a program again for each test. It also carries programs to a guest without KVM, which is too
slow to compile its own.
"""

import functools
import hashlib
import os
import shutil
from pathlib import Path

# The files in lib/dbmbpf that serve `record`, and not the compilers.
TRANSLATION_FILES = ("dispatcher", "translator", "debug-fetcher")


@functools.cache
def stamp_of_tool(tool):
    """Names, sizes and times of a compiler and, for a driver, of the pass, header and runtime it uses."""
    path = Path(shutil.which(tool)).resolve()
    support = sorted(part for part in path.parents[1].glob("lib/dbmbpf/**/*") if part.is_file())
    parts = [path, *(part for part in support if part.name not in TRANSLATION_FILES)]
    return [(part.name, part.stat().st_size, int(part.stat().st_mtime)) for part in parts]


@functools.cache
def digest_of_headers(root):
    headers = sorted([*root.glob("tests/programs/**/*.h"), *root.glob("include/**/*.h")])
    return [hashlib.sha256(header.read_bytes()).hexdigest() for header in headers]


def key_of(root, compiler, arguments):
    """For an argument that is a Path, the file's name and contents count, and its folder does not."""
    words = [
        (word.name, hashlib.sha256(word.read_bytes()).hexdigest()) if isinstance(word, Path) else word
        for word in arguments
    ]
    everything = stamp_of_tool(str(compiler)), digest_of_headers(root), words
    return hashlib.sha256(repr(everything).encode()).hexdigest()


def keep(built, entry):
    """Stores by a rename, so that other test processes never see half an entry."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    if os.access(entry.parent, os.W_OK):
        Path(shutil.copy(built, entry.with_suffix(f".{os.getpid()}"))).replace(entry)
