/*
 * Makes a projected_run from a recording, in one pass over its basic block vectors. The same pass finds an
 * address marker for every boundary between intervals, since the points are not yet known.
 */
#pragma once

#include "analysis/simpoint/projected_run.h"

/* Takes all threads together. With a `region`, takes only that region and those inside it. */
struct projected_run *project_recording(const struct recording *recording, const char *region, uint32_t seed,
                                        GError **error);
