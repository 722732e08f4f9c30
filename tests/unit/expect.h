/* Reports of the recording at SAMPLE_PATH. */
#pragma once

#include "analysis/table/document.h"
#include "sample.h"

/* The named columns, by bytes, with "|" after each row; or with NULL, the notices. */
char *report_text(const char *by, const char *columns);
/* The same of any document's table. */
char *document_text(const struct document *document, const struct table *rows, const char *columns);
void expect_rows(const char *by, const char *columns, const char *expected);
void expect_notice(const char *by, const char *words);
