/*
 * Reads a .simpoints file from any tool. Each line has an interval's index, from 0, and then its cluster's.
 */
#pragma once

#include "base/error.h"

/*
 * Returns from 1 to `limit` indexes as uint32_t, in rising order and each once. Errors do not name the file.
 */
GArray *simpoints_file_read(const char *path, unsigned limit, GError **error);
