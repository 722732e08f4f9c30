/* The SQL views of docs/sql.md, which are reports stored in the recording that they describe. */
#pragma once

#include "recording/reader.h"

/*
 * Appends the rows of all views to `output`, as bytes. Only this step decodes the recorded programs' notes
 * and code, so a worker can do it.
 */
bool views_make_rows(const struct recording *recording, GByteArray *output, GError **error);
/*
 * Replaces the views in the file at `path` with `rows`, which come from views_make_rows() and are not
 * trusted. Either all views are replaced or none is. No collector may be writing the recording. Errors do not
 * name the file.
 */
bool views_store(const char *path, GBytes *rows, GError **error);
/*
 * Does both steps in memory, without opening any file. `contents` is a finished recording, and a copy of it
 * with the views is appended to `output`. `name` is for errors.
 */
bool views_add_to_copy(const char *name, GBytes *contents, GByteArray *output, GError **error);
