/*
 * What one function adds to a report for each of its counts.
 *
 * A report multiplies each block's mix by the block's count, and adds the product to a row. Decoding a block
 * costs far more than that multiplication, and a function may have counts in thousands of sets. So each
 * function is decoded once, into a *plan*: its flow, and a list of *contributions*. Each contribution says
 *
 *     for every unit of this value of the flow, add these amounts to that place.
 *
 * The amounts are the contribution's *terms*. A loop of 5 instructions and 2 loads has the terms
 * {instructions, 5} and {loads, 2}, among others.
 *
 * A plan is made for one grouping. Neighbouring instructions that have the same place and the same value
 * share a contribution, so a plan by function is much shorter than a plan by line.
 */
#pragma once

#include "analysis/counts/flow.h"
#include "analysis/counts/grouping.h"
#include "analysis/counts/tick_use.h"
#include "analysis/mix/metric.h"
#include "analysis/mix/mix.h"
#include "analysis/table/keyed_list.h"

/* Rows hold ticks in units of 1 / TICK_PARTS, because the lines of a block share the block's ticks. */
#define TICK_PARTS 65536

/* What a row sums. The metrics are the first quantities, and these follow them. */
enum quantity {
    QUANTITY_CALLS = METRIC_COUNT, /* of a function */
    QUANTITY_EXECUTIONS,           /* of a block */
    QUANTITY_DECIDED, /* conditional branches whose direction is known; only in a grouping of transfers */
    QUANTITY_TAKEN,   /* those of the decided branches that were taken */
    QUANTITY_TICKS,   /* ticks of the clock, in TICK_PARTS */
    QUANTITY_UNCOUNTED_TICKS, /* those of the ticks that fell in code that was not counted */
    QUANTITY_TWINLESS_TICKS,  /* those that fell in a block that has no twin */
    /* These three are 0 in a recording of all modules; see analysis/mix/departure.h. */
    QUANTITY_UNCOUNTED_CALLS, /* calls and jumps to code without a twin */
    QUANTITY_POINTER_CALLS,   /* calls and jumps through pointers, which may have gone to such code */
    QUANTITY_OTHER_CODE,      /* a flag: not 0 if a tick fell in such code */
    QUANTITY_HAS_COUNTS,      /* a flag: not 0 in a row that was given counts */
    QUANTITY_INEXACT,         /* a flag: not 0 in a row whose counts may be wrong */
    QUANTITY_COUNT,
};

/*
 * The code that a row is about. The fields that the grouping does not need are 0. Translated code may be in
 * several parts, and then `module`, `function` and `block` are those of any one of them.
 */
struct place {
    struct key key;
    const struct module *module;
    const struct function *function;
    const struct block *block;
    struct source_line source;
    /* An instruction's address; by site, 0 stands for all of a function's other instructions. */
    uint64_t site;
    uint32_t op;
    uint32_t sum_number; /* working space of analysis/join/place_sums.h */
    /* For a function that only ticks show, some of those ticks; see tick_use.h. */
    const struct ticks *foreign;
    bool is_code;     /* false for the one place of a grouping that has no places */
    uint8_t transfer; /* this and the next field describe the site, as in struct share */
    bool has_cti_patch;
};

/* Two words that are equal for all places in one function. */
struct key place_function_key(const struct place *place);

struct term {
    uint64_t quantity : 8;
    uint64_t amount : 56;
};

struct contribution {
    struct place *place;
    uint32_t value; /* the index of the flow's value by which the terms are multiplied */
    uint32_t block; /* the first that adds to it, by its index in the plan's function */
    uint16_t term_count;
    bool inexact; /* the mix of one of its blocks is not exact */
};

struct plan {
    const struct module *module;
    const struct function *function;
    struct flow *flow;
    struct contribution *contributions;
    struct term *terms; /* those of the first contribution, then those of the second, and so on */
    uint32_t contribution_count;
    bool ran_inexact_block; /* set by the join, for a notice */
};

/* Makes plans when they are first needed, and owns them and their places. */
struct planner {
    const struct grouping *grouping;
    struct keyed_list places;
    GPtrArray *plans;      /* in the order in which they were made */
    GPtrArray *of_modules; /* for each module, an array with a plan or NULL for each function */
    /* Working space: */
    GArray *contributions;
    GArray *terms;
    GArray *shares;
};

struct planner *planner_new(const struct recording *recording, const struct grouping *grouping);
/* Makes room for the modules that recording_refresh() has added. */
void planner_extend(struct planner *planner, const struct recording *recording);
void planner_free(struct planner *planner);

/* Returns the plan of a module's function, given its index in the notes. Fails as flow_new() does. */
struct plan *planner_get(struct planner *planner, const struct module *module, uint32_t function,
                         GError **error);
/*
 * Returns the place of an instruction, `share`, in a block. `share` may be NULL if the grouping does not
 * split blocks. `module` and `block` may be NULL too if the grouping has no place.
 */
struct place *planner_place(struct planner *planner, const struct module *module, const struct block *block,
                            const struct share *share);
/* Returns the place of the function that some ticks outside every block fell in. */
struct place *planner_place_of_foreign(struct planner *planner, const struct ticks *ticks);
