/* A report's notices on how much CPU time went to code that was not counted, and in which functions. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Also adds the number of ticks and their uncounted share to `facts`. */
void notices_on_time(struct document *document, struct table *facts, const struct join *join);
