/* Turns the rows of a recording's tables into its objects. Private to this folder. */
#pragma once

#include "recording/reader.h"

/* Fills in a recording that has at most its modules, from some tables at its path. After a failure it is only
 * fit to be freed. */
bool recording_load(struct recording *recording, unsigned tables, GError **error);
/* As recording_read(), but only of `tables`, which are TABLE_BIT()s. Errors do not name the file. */
struct recording *recording_read_tables(const char *path, unsigned tables, GError **error);
/* Gives a module the contents that a recording holds for it, if they are sound. */
bool module_parse(struct module *module, GBytes *note_bytes, GBytes *code, GBytes *line_bytes,
                  GStringChunk *strings);
void module_clear(struct module *module);
