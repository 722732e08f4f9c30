"""Changes recordings behind dbmbpf's back."""

import sqlite3
from contextlib import closing


def damage(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {sql}")


def alter(path, sql):
    """The change passes for what was recorded, since the file is turned into format 1, without checksums."""
    damage(path, f"DROP TABLE IF EXISTS checksums; PRAGMA user_version = 1; {sql}")
