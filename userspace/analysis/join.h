/* The join of static mix and block counts: one row for each scope and place. */
#pragma once

#include "analysis/plan.h"
#include "analysis/scope.h"

struct row {
    struct key key;
    const struct scope *scope;
    const struct place *place;
    uint64_t total[TALLY_COUNT];
    uint64_t self[]; /* only when grouped by region: the same without nested regions */
};

typedef struct join {
    const struct recording *recording;
    struct grouping grouping;
    struct scopes *scopes;
    struct planner *planner;
    struct pool rows;
    uint64_t cut_off; /* see flow_solve() */
} Join;

struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error);
void join_free(struct join *join);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Join, join_free)
