/*
 * The text of source files, which a recording only names. It may come from anyone, and the page may go to
 * anyone, so nothing is read but regular files that are named as C or C++ sources are.
 */
#pragma once

#include "recording/reader.h"

#define SOURCE_MAX_BYTES (64 << 20)

typedef struct source {
    char *path;         /* where it was found, or NULL */
    char *text;         /* NULL if it is not to be shown */
    const char *remark; /* why not, or what to beware of; may be NULL */
} Source;

/* Of a file that has code of `module` as far down as `last_line`. Its size is taken from `budget`. */
struct source source_read(const struct recording *recording, const struct module *module, const char *name,
                          uint32_t last_line, size_t *budget);
void source_clear(struct source *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, source_clear)
