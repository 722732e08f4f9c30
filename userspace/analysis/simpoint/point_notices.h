/* Whether a simulator will find the points where they are: by interval indexes, and by address markers. */
#pragma once

#include "analysis/simpoint/phases.h"

/* Why index x interval is not where the points start, as clauses, for g_free(). NULL if nothing speaks for
 * that. */
char *why_indexes_mislead(const struct phases *phases);

/* What to know when using each. */
void add_index_notices(struct document *document, const struct phases *phases);
void add_marker_notices(struct document *document, const struct phases *phases);
