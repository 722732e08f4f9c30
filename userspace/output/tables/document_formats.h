/* Prints a document in the format that --format chose. */
#pragma once

#include "analysis/table/document.h"

#include <stdio.h>

enum format {
    FORMAT_TABLE,
    FORMAT_CSV, /* holds only the document's first table, and no notices */
    FORMAT_JSON,
};

bool format_parse(const char *name, enum format *format, GError **error);

/* Returns 0, or the errno value of the first write that failed. Nothing is written after that. */
int output_write(const struct document *document, enum format format, FILE *file);
