/* Opens a file that claims to be a recording. Private to this folder, and to what stores its views. */
#pragma once

#include "base/error.h"
#include "recording/schema.h"

/* Read-only and in a transaction, with tables that are ours and sound. Errors do not name the file. */
sqlite3 *database_open(const char *path, GError **error);

/* The error for a call that has just failed. Returns false. */
bool database_fail(sqlite3 *database, GError **error);
bool fail_damaged(GError **error, const char *how);
