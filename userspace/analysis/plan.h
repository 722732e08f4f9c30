/*
 * A function, decoded once and boiled down for one grouping: pieces that each say "for every unit of this
 * count, add these amounts to that place".
 */
#pragma once

#include "analysis/flow.h"
#include "analysis/grouping.h"
#include "analysis/metric.h"
#include "analysis/pool.h"
#include "recording/reader.h"

/* What a row sums besides the metrics. */
enum tally {
    TALLY_CALLS = METRIC_COUNT,
    TALLY_EXECUTIONS,
    TALLY_TICKS,
    TALLY_UNCOUNTED_TICKS,
    TALLY_DOUBTS, /* not 0 in a row that is not exact */
    TALLY_COUNT,
};

/* What the grouping leaves out is 0. */
struct place {
    struct key key;
    const struct module *module;
    const struct function *function;
    const struct block *block;
    struct source_line source;
    uint32_t op;
    uint32_t pending; /* the join's own */
};

struct term {
    uint64_t tally : 8;
    uint64_t amount : 56;
};

struct piece {
    struct place *place;
    uint32_t count; /* index into the plan's `counts` */
    uint16_t term_count;
    bool inexact;
};

struct plan {
    const struct module *module;
    const struct function *function;
    struct flow *flow;
    struct piece *pieces;
    struct term *terms; /* each piece's follow those of the piece before */
    uint32_t piece_count;
    bool decoded;
    bool ran_inexact_block;
    /* About the batch in hand: */
    bool pending;
    bool cut_off;
    uint64_t counts[]; /* the sum of each of the flow's values */
};

struct planner {
    const struct grouping *grouping;
    struct pool places;
    GPtrArray *plans;      /* in the order in which they were made */
    GPtrArray *of_modules; /* for each module, a plan or NULL for each function */
    /* Working space: */
    GArray *pieces;
    GArray *terms;
    GArray *shares;
};

struct planner *planner_new(const struct recording *recording, const struct grouping *grouping);
void planner_free(struct planner *planner);

struct plan *planner_get(struct planner *planner, const struct module *module, uint32_t function,
                         GError **error);
/* Makes the pieces. Leaving that until they are needed keeps the flows, which every set visits, close in
 * memory. */
void plan_decode(struct planner *planner, struct plan *plan);
/* `module` and `block` may be NULL if the grouping has no place. */
struct place *planner_place_of_block(struct planner *planner, const struct module *module,
                                     const struct block *block);
