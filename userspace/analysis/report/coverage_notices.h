/* The notice that opens a report if the recording leaves out some code: what is missing, and how much. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

/* Also adds to `facts` which modules were counted, and the calls that left them. */
void notices_on_coverage(struct document *document, struct table *facts, const struct join *join);
