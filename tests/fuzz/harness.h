/*
 * What the fuzzers share. A crash, hang, leak or sanitizer finding is a failure. An input that is refused is
 * not.
 */
#pragma once

#include "analysis/table/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes the input to a temporary file, and returns its descriptor. It is the same file each time. */
int harness_file(const uint8_t *data, size_t size);
const char *harness_path(void);

/* Makes every cell of each table's first rows, in the format that `choice` picks. */
void harness_print(struct document *document, unsigned choice);
