/* A report's notices on how much CPU time went to code that was not counted, and in which functions. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* With fewer ticks, a share can be wrong by more than ten percentage points. */
#define ENOUGH_TICKS 100

/* Sets `sums`, by enum tick_use, to the clock's ticks that fell while a thread was to be counted. */
void sum_ticks_by_use(const struct recording *recording, double *sums);

/* Also adds the number of ticks and their uncounted share to `facts`. */
void notices_on_time(struct document *document, struct table *facts, const struct join *join);
