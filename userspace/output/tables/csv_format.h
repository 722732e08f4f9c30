/* A table as CSV, by RFC 4180. */
#pragma once

#include "analysis/table/document.h"
#include "output/buffers/text_output.h"

/* Writes only the document's first table, and no notices. */
void csv_format_write(const struct document *document, struct text_output *output);

/* Appends one line and `ending`. Line 0 is the header, and line N is the table's row N - 1. */
void csv_append_line(GString *text, const struct table *table, size_t line, const char *ending);
