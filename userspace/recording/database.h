/* Opens a file that claims to be a recording. Private to this folder, and to what opens one for it. */
#pragma once

#include "recording/reader.h"
#include "recording/schema.h"

#define TABLE_BIT(table) (1U << (table))
/* Those that may be scanned. */
#define ALL_TABLES (TABLE_BIT(TABLE_COUNT) - 1 - TABLE_BIT(TABLE_TRACE_DATA))

/*
 * Read-only and in a transaction, with tables that are ours. Those in `scanned` are also sound, which takes
 * as long as reading them; the others may only be looked up by key. Errors do not name the file.
 */
sqlite3 *database_open(const char *path, unsigned scanned, GError **error);
/* The same, for the contents of a file, which must outlast the database. */
sqlite3 *database_open_bytes(GBytes *bytes, unsigned scanned, GError **error);
/* The same, for open files. See recording/descriptors.h for what that does to the process. */
sqlite3 *database_open_descriptors(const struct recording_descriptors *descriptors, unsigned scanned,
                                   GError **error);
/* The same, for a file whose recording has been read. Fails if it now holds another. */
sqlite3 *database_reopen(const struct recording *recording, unsigned scanned, GError **error);

bool database_has_checksums(sqlite3 *database);
GBytes *database_blob(sqlite3_stmt *row, int column);

/* The error for a call that has just failed. Returns false. */
bool database_fail(sqlite3 *database, GError **error);
bool fail_damaged(GError **error, const char *how);
/* `number` is an errno value. */
bool fail_to_open(GError **error, int number);
bool fail_replaced(GError **error);
