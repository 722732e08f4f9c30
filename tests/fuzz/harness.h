/* What the fuzz targets share. Any crash, hang, leak or sanitizer finding is a fault; an error is not. */
#pragma once

#include "analysis/table/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file that holds the input. It is the same one each time, and has a path too. */
int harness_file(const uint8_t *data, size_t size);
const char *harness_path(void);

/* Makes every cell of each table's first rows, in the format that `choice` picks. */
void harness_print(struct document *document, unsigned choice);
