/*
 * Recordings on NFS, SMB, FUSE and their like. SQLite's write-ahead log needs memory that all users of a file
 * share, which two hosts cannot do, and locks, which such a file system may refuse or apply to plain reads.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* Whether `path`, an existing file or folder, is on such a file system. */
bool network_fs_holds(const char *path);
/*
 * As sqlite3_open_v2(), for writing. On a file server it uses neither shared memory nor locks, so the caller
 * must be the only writer.
 */
int network_fs_open(const char *path, sqlite3 **database, int flags);
