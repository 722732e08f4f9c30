/* The SQL views of docs/sql.md: reports, stored in the recording that they are of. */
#pragma once

#include "base/error.h"

/* Replaces them all, or none. No collector may be writing the recording. */
bool views_store(const char *path, GError **error);
/* Appends to `output` the contents of a finished file, with the views. `name` is for errors. It opens no
 * file. */
bool views_add_to_copy(const char *name, GBytes *contents, GByteArray *output, GError **error);
