/* The join of static mix and block counts: one row for each scope and place. */
#pragma once

#include "analysis/counts/sums.h"
#include "analysis/join/row.h"

typedef struct join {
    const struct recording *recording;
    struct grouping grouping;
    struct scopes *scopes;
    struct planner *planner;
    struct sums *sums;
    struct keyed_list rows;
    struct targets *targets;         /* in a grouping of transfers, if the recording has them */
    const struct cache_rows *caches; /* if cachesim made it */
    uint64_t cut_off;                /* see flow_solve() */
    double ticks;                    /* of the clock, while their threads were to be counted */
} Join;

struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error);
/*
 * After recording_refresh(): makes the rows anew, without decoding any function again. Only for a grouping
 * that has no place, and is not of transfers. After a failure the join is only fit to be freed.
 */
bool join_refresh(struct join *join, GError **error);
void join_free(struct join *join);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Join, join_free)

/* By site, the instructions that are no transfers are in rows too, since estimates go by all that ran. */
static inline bool join_shows_row(const struct join *join, const struct row *row)
{
    return !join->grouping.of_transfers ||
           (join->grouping.by[BY_SITE] ? row->place->site : !row->place->foreign);
}

/* Its parts, which add what was not counted, and the ticks. */
bool join_estimates(struct join *join, GError **error);
void join_ticks(struct join *join);

/* Adds to the rows of every scope around a batch. `spreads`: one for each of `spread_metrics`, or NULL. */
void join_add(struct join *join, const struct batch *innermost, const struct place *place,
              const uint64_t *tallies, const struct spread *spreads);
