/* What a join holds, and the one way in which its passes add to its rows. join.h says what a join is. */
#pragma once

#include "analysis/counts/sums.h"
#include "analysis/join/row.h"

typedef struct join {
    const struct recording *recording;
    struct grouping grouping;
    struct owners *owners;
    struct planner *planner;
    struct sums *sums;
    struct keyed_list rows;         /* of struct row */
    struct branch_targets *targets; /* in a grouping of transfers, if the recording has them */
    /*
     * Set by cachesim, so that its columns can find their figures; otherwise NULL. It is here because a table
     * has one context for all its columns, and the key columns need that to be the join.
     */
    const struct cache_rows *caches;
    uint64_t cut_off; /* executions that were in mid-flight, at the least: see flow_solve() */
    /* These three are over all rows, and stay 0 in a recording of all modules: */
    uint64_t uncounted_calls;
    uint64_t pointer_calls;
    bool ran_other_code; /* code without a twin may have run while a thread was counted */
    /* All ticks of the clock for which ticks_are_covered(). A row's share of time is a share of these. */
    double ticks;
} Join;

/*
 * `cti` hides the rows of foreign code, and by site the row of each function's other instructions. The join
 * has that row because estimates need all the instructions that ran.
 */
static inline bool join_shows_row(const struct join *join, const struct row *row)
{
    return !join->grouping.of_transfers ||
           (join->grouping.by[BY_SITE] ? row->place->site : !row->place->foreign);
}

/*
 * Adds `quantities` to the row of `place` for every owner in a chain. `spreads` has one element for each of
 * `spread_metrics`, or is NULL if the quantities were counted and not estimated.
 */
void join_add(struct join *join, const struct owner_chain *innermost, const struct place *place,
              const uint64_t *quantities, const struct spread *spreads);
