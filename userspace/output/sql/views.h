/* The SQL views of docs/sql.md: reports, stored in the recording that they are of. */
#pragma once

#include "recording/reader.h"

/* Appends the rows of all views to `output`. Only this step decodes the targets' notes and code. */
bool views_make_rows(const struct recording *recording, GByteArray *output, GError **error);
/*
 * Replaces them all with those `rows`, which it does not trust, or none. No collector may be writing the
 * recording. Errors do not name the file.
 */
bool views_store(const char *path, GBytes *rows, GError **error);
/* Appends to `output` the contents of a finished file, with the views. `name` is for errors. It opens no
 * file. */
bool views_add_to_copy(const char *name, GBytes *contents, GByteArray *output, GError **error);
