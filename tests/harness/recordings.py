"""Reads and changes recordings with SQLite, without dbmbpf."""

import sqlite3
from contextlib import closing


def query(sql, path="dbmbpf.data"):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def damage(path, sql):
    """The checksums stay as they were, so readers notice the change."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {sql}")


def alter(path, sql):
    """The change passes for what was recorded, since the file is turned into format 1, without checksums."""
    damage(path, f"DROP TABLE IF EXISTS checksums; PRAGMA user_version = 1; {sql}")
