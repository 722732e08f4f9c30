/* Simulation points as simulators read them. Each function returns the text of a file, as a new string. */
#pragma once

#include "analysis/simpoint/phases.h"

/* The SimPoint toolkit's two files, which gem5 pairs line by line. */
char *points_as_indexes(const struct phases *phases);
char *points_as_weights(const struct phases *phases);
/* gem5's LoopPoint JSON. The phases must come from a recording, since a .bb file has no addresses. */
char *points_as_markers(const struct phases *phases);
