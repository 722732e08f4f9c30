/* Anyone's .simpoints file: on each line, an interval's number from 0, and then its cluster's. */
#pragma once

#include "base/error.h"

/* The uint32_t intervals in rising order, each once: from 1 to `limit` of them. No error names the file. */
GArray *simpoints_file_read(const char *path, unsigned limit, GError **error);
