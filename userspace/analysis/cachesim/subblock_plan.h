/*
 * What the simulation works out once for a subblock, so that its inner loop has only addresses to deal with.
 *
 * Code is fetched line by line and not instruction by instruction. Instructions, loads and stores are not
 * counted one by one either: the plan counts its executions, which are multiplied out when it is bound to
 * other stats, and at the end.
 */
#pragma once

#include "analysis/cachesim/hierarchy.h"
#include "analysis/counts/grouping.h"
#include "analysis/table/keyed_list.h"
#include "analysis/trace/reference_batch.h"

/*
 * A place in the code, as finely as the grouping needs. It names its module by identity, because a collector
 * frees its modules before the results are read.
 */
struct code_location {
    struct key key;
    const char *identity; /* NULL if the grouping has no place */
    uint32_t function;
    uint64_t address; /* of one of its instructions */
};

/* The locations that have been met, each once. */
struct code_locations {
    struct grouping grouping;
    struct keyed_list list;
};

/* So many lines of code are fetched without a loop. A subblock with only one fetches it twice. */
#define USUAL_LINES 2

/* Adjacent instructions or references of a subblock that have the same location. */
struct plan_part {
    const struct code_location *location;
    struct cache_stats *stats;
    uint32_t counts[COUNT_STATIC]; /* for each execution */
};

struct subblock_plan {
    /* What it was last bound to: a process, a core and a set in one number, and the module's load bias. */
    uint64_t context;
    uint64_t bias;
    uint64_t executions;     /* that are not yet in the stats */
    struct data_access *end; /* of `accesses` */
    bool is_usual;           /* the subblock is plain, and its code fits in `lines` */
    struct code_line lines[USUAL_LINES];
    struct code_line *more_lines; /* in place of `lines`, unless it is usual */
    uint32_t line_count;
    uint32_t part_count;
    struct plan_part *parts;
    uint32_t *part_indexes; /* the index of the part for each reference, and then for each line */
    struct data_access accesses[];
};

/* The caller binds the plan: it fills in `context`, `bias`, the lines, the accesses and the parts' stats. */
struct subblock_plan *subblock_plan_new(struct code_locations *locations, const struct subblock *subblock,
                                        unsigned line_shift);
void subblock_plan_free(struct subblock_plan *plan);

/* Adds the instructions, loads and stores of the executions so far to the stats of the parts. */
static inline void subblock_plan_flush(struct subblock_plan *plan)
{
    for (uint32_t i = 0; plan->executions && i < plan->part_count; i++) {
        for (int count = 0; count < COUNT_STATIC; count++)
            plan->parts[i].stats->counts[count] += plan->executions * plan->parts[i].counts[count];
    }
    plan->executions = 0;
}
