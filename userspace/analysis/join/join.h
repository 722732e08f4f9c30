/*
 * The join turns a recording's counters into rows: each block's mix times its executions, summed for each
 * owner and place that the grouping tells apart. Every report, export and live view starts from one.
 *
 * This is the way from a counter to a row. The files are in analysis/counts.
 *
 * 1. owners.h sorts the sets by the chain of owners that they count towards.
 * 2. sums.h adds up the counters of all sets of one chain.
 * 3. flow.h finds the count of every block of a function from those sums.
 * 4. plan.h says what one execution of each block adds to which place.
 * 5. The products go to the row of that place for every owner in the chain.
 *
 * join_counts.h takes those steps. If only a sample was counted, join_estimates.h takes them again with
 * weighted counters, for what was not. Last, join_ticks.h adds CPU time.
 */
#pragma once

#include "analysis/join/join_state.h"

/* The join must not outlive the recording. Fails if a set of counters is malformed. */
struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error);
/* Like join_new(), with the grouping given as --by takes it, such as "region,thread". */
struct join *join_new_by(const struct recording *recording, const char *list, GError **error);
/*
 * Makes the rows again after recording_refresh(), without decoding any function a second time. The grouping
 * must have no place, and must not be of transfers. After a failure the join can only be freed.
 */
bool join_refresh(struct join *join, GError **error);
/* Makes other rows without decoding again. `list` may differ from the join's only in its owners. Fails
 * likewise. */
bool join_regroup(struct join *join, const char *list, GError **error);
void join_free(struct join *join);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Join, join_free)
