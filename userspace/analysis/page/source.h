/*
 * Reads the text of source files, which a recording only names. A recording may come from anyone and the page
 * may go to anyone, so it must not leak other files: only regular files with the names of C or C++ sources
 * are read.
 */
#pragma once

#include "recording/reader.h"

#define SOURCE_MAX_BYTES (64 << 20)

typedef struct source_text {
    char *path;         /* where it was found, or NULL */
    char *text;         /* NULL if it is not to be shown */
    const char *remark; /* why there is no text, or a warning about it; may be NULL */
} SourceText;

/* Reads the file `name`, which has code of `module` up to `last_line`. Its size is taken from `budget`. */
struct source_text source_read(const struct recording *recording, const struct module *module,
                               const char *name, uint32_t last_line, size_t *budget);
void source_clear(struct source_text *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SourceText, source_clear)
