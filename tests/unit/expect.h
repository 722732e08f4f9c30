/* Checks on reports of the recording at SAMPLE_PATH. */
#pragma once

#include "analysis/table/document.h"
#include "sample.h"

/*
 * Returns a report by `by` as text. `columns` is a list of names with spaces between them. The rows are
 * sorted by bytes, and each ends with "|". If `columns` is NULL, it returns the notices instead.
 */
char *report_text(const char *by, const char *columns);
/* Like report_text(), for a table of any document, in the table's own order. */
char *document_text(const struct document *document, const struct table *rows, const char *columns);
void expect_rows(const char *by, const char *columns, const char *expected);
/* Fails unless some notice contains `words`. */
void expect_notice(const char *by, const char *words);
