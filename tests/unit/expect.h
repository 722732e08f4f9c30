/* Reports of the recording at SAMPLE_PATH. */
#pragma once

#include "sample.h"

/* The named columns, by bytes, with "|" after each row; or with NULL, the notices. */
char *report_text(const char *by, const char *columns);
void expect_rows(const char *by, const char *columns, const char *expected);
void expect_notice(const char *by, const char *words);
