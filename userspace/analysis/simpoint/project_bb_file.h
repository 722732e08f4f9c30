/* Makes a projected_run from a .bb file, which any tool may have written. */
#pragma once

#include "analysis/simpoint/projected_run.h"

/* A `path` of "-" is standard input. The file stays open, so that predict() can read the points again. */
struct projected_run *project_bb_file(const char *path, uint32_t seed, GError **error);
