/* Simulation points as simulators read them. The results are for g_free(). */
#pragma once

#include "analysis/simpoint/phases.h"

/* The SimPoint toolkit's two files, which gem5 pairs line by line. */
char *points_as_indexes(const struct phases *phases);
char *points_as_weights(const struct phases *phases);
/* gem5's LoopPoint JSON. Only for a recording. */
char *points_as_markers(const struct phases *phases);
