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
    struct keyed_list rows;
    struct branch_targets *targets;  /* in a grouping of transfers, if the recording has them */
    const struct cache_rows *caches; /* if cachesim made it */
    uint64_t cut_off;                /* see flow_solve() */
    double ticks;                    /* of the clock, while their threads were to be counted */
} Join;

/* By site, the instructions that are no transfers are in rows too, since estimates go by all that ran. */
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
