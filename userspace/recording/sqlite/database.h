/*
 * Opens a file that claims to be a recording, for reading. The file is not trusted, so its tables must be
 * exactly ours before any is read. This file also has the errors about recordings that all readers share.
 */
#pragma once

#include "base/error.h"
#include "recording/sqlite/descriptors.h"
#include "recording/sqlite/schema.h"

#define TABLE_BIT(table) (1U << (table))
/* All tables but that of the compressed traces, which is too large to scan and is only looked up by key. */
#define ALL_TABLES (TABLE_BIT(TABLE_COUNT) - 1 - TABLE_BIT(TABLE_TRACE_DATA))

/*
 * The connection is read-only and in a transaction. The tables in `scanned`, which are TABLE_BIT()s, also
 * pass SQLite's check of their structure, which takes as long as reading them. The others may only be looked
 * up by key. Errors do not name the file.
 */
sqlite3 *database_open(const char *path, unsigned scanned, GError **error);
/* The same, for the contents of a file, which must outlast the database. */
sqlite3 *database_open_bytes(GBytes *bytes, unsigned scanned, GError **error);
/* The same, for open files. See recording/sqlite/descriptors.h for what that does to the process. */
sqlite3 *database_open_descriptors(const struct recording_descriptors *descriptors, unsigned scanned,
                                   GError **error);
/*
 * The same, for a file that has been read before. Fails if it no longer holds the recording with `identity`.
 */
sqlite3 *database_reopen(const char *path, const char *identity, unsigned scanned, GError **error);

/* Prepares a query for all rows of a table, in the order of their rowids. Returns SQLite's result. */
int database_select_all(sqlite3 *database, enum table_id table, sqlite3_stmt **row);
bool database_has_checksums(sqlite3 *database);
/* A copy of the value. Never NULL. */
GBytes *database_blob(sqlite3_stmt *row, int column);

/* These all return false. The first makes the error for a call of SQLite that has just failed. */
bool database_fail(sqlite3 *database, GError **error);
bool fail_damaged(GError **error, const char *how);
/* `number` is an errno value. */
bool fail_to_open(GError **error, int number);
bool fail_replaced(GError **error);
