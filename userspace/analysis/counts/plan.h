/*
 * A function, decoded once and boiled down for one grouping: pieces that each say "for every unit of this
 * count, add these amounts to that place".
 */
#pragma once

#include "analysis/counts/flow.h"
#include "analysis/counts/grouping.h"
#include "analysis/counts/tick_use.h"
#include "analysis/mix/metric.h"
#include "analysis/mix/mix.h"
#include "analysis/table/keyed_list.h"

#define TICK_PARTS 65536

/* What a row sums besides the metrics. */
enum quantity {
    QUANTITY_CALLS = METRIC_COUNT,
    QUANTITY_EXECUTIONS,
    QUANTITY_DECIDED, /* conditional branches whose direction is known; only in a grouping of transfers */
    QUANTITY_TAKEN,   /* of those */
    QUANTITY_TICKS,   /* these three are in TICK_PARTS, since a block's lines share its ticks */
    QUANTITY_UNCOUNTED_TICKS,
    QUANTITY_TWINLESS_TICKS,
    QUANTITY_HAS_COUNTS, /* not 0 in a row that was given counts */
    QUANTITY_INEXACT,    /* not 0 in a row that is not exact */
    QUANTITY_COUNT,
};

/* What the grouping leaves out is 0. */
struct place {
    struct key key;
    const struct module *module;
    const struct function *function;
    const struct block *block;
    struct source_line source;
    uint64_t site; /* by site, 0 stands for the function's other instructions */
    uint32_t op;
    uint32_t sum_number;         /* see analysis/join/place_sums.h */
    const struct ticks *foreign; /* some that fell in this function, if it has no blocks */
    bool is_code;                /* false if the grouping has no place */
    uint8_t transfer;            /* these two are the site's: see struct share */
    bool has_switch;
};

struct term {
    uint64_t quantity : 8;
    uint64_t amount : 56;
};

struct contribution {
    struct place *place;
    uint32_t value; /* one of the flow's values */
    uint16_t term_count;
    bool inexact;
};

struct plan {
    const struct module *module;
    const struct function *function;
    struct flow *flow;
    struct contribution *contributions;
    struct term *terms; /* each piece's follow those of the piece before */
    uint32_t contribution_count;
    bool ran_inexact_block;
};

struct planner {
    const struct grouping *grouping;
    struct keyed_list places;
    GPtrArray *plans;      /* in the order in which they were made */
    GPtrArray *of_modules; /* for each module, a plan or NULL for each function */
    /* Working space: */
    GArray *contributions;
    GArray *terms;
    GArray *shares;
};

struct planner *planner_new(const struct recording *recording, const struct grouping *grouping);
/* Takes in the modules that a refresh of the recording has brought. */
void planner_extend(struct planner *planner, const struct recording *recording);
void planner_free(struct planner *planner);

struct plan *planner_get(struct planner *planner, const struct module *module, uint32_t function,
                         GError **error);
/* All may be NULL if the grouping has no place, and `share` if it does not split blocks. */
struct place *planner_place(struct planner *planner, const struct module *module, const struct block *block,
                            const struct share *share);
struct place *planner_place_of_foreign(struct planner *planner, const struct ticks *ticks);
