/* All that a report must say besides its rows: what is not exact, what was not counted, and what was lost. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Also adds to `facts` the figures that some of the notices give in words. */
void report_add_notices(struct document *document, struct table *facts, const struct join *join);
