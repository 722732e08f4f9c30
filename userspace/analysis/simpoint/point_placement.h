/* Whether a simulator will find the points where they are: by interval indexes, and by address markers. */
#pragma once

#include "analysis/simpoint/phases.h"

/* Why index x interval is not where the points start, as clauses, for g_free(). NULL if nothing speaks for
 * that. */
char *placement_doubts(const struct phases *phases);

/* What to know when using each. */
void placement_notices_on_indexes(struct document *document, const struct phases *phases);
void placement_notices_on_markers(struct document *document, const struct phases *phases);
