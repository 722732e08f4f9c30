/* SimPoint's format of basic block vectors. */
#pragma once

#include "analysis/bbv/vectors.h"

/* SimPoint cannot read a longer line. */
#define BB_MAX_LINE_BYTES ((1U << 20) - 1)

/* Replaces the contents of `line` with the interval's line of a .bb file. */
void bb_format(GString *line, const struct interval *interval);
