/*
 * Tells the user whether a simulator will find the points where they are.
 *
 * A point is given by its interval's index or by address markers. With an index, a simulator skips index x
 * length instructions, which is right only if it counts just as the recording did. A marker is an address and
 * a count of its executions, so code that was not counted does not move it.
 */
#pragma once

#include "analysis/simpoint/phases.h"

/* Why the points do not start at index x length, as clauses of a sentence, for g_free(). NULL if they do. */
char *why_indexes_mislead(const struct phases *phases);

/* What a user of indexes, or of markers, needs to know. */
void add_index_notices(struct document *document, const struct phases *phases);
void add_marker_notices(struct document *document, const struct phases *phases);
