/*
 * Runs decoded references through the caches, and keeps the results apart by set and by place in the code.
 *
 * Most accesses hit, so a hit must cost next to nothing. Each subblock therefore has a plan
 * (subblock_plan.h), which already points to the right stats for the set and core in which it last ran.
 */
#pragma once

#include "analysis/cachesim/subblock_plan.h"

/* In bytes. A longer range is taken for damage, and ends the simulation with an error. */
#define SIMULATION_MAX_RANGE (UINT64_C(1) << 38)

/* The results for one location in one set. */
struct located_stats {
    struct key key;
    uint32_t process; /* these two are for traces_set() */
    uint32_t slot;
    const struct code_location *location;
    struct cache_stats stats;
};

typedef struct cache_simulation {
    struct hierarchy *hierarchy;
    struct code_locations locations;
    struct keyed_list results;         /* of struct located_stats */
    struct located_stats *last_result; /* saves most lookups in `results` */
    struct cache_stats warm_up;        /* for the accesses that only warm the caches up */
    uint64_t gaps;                     /* after which a thread warmed up */
    GPtrArray *plans;                  /* by a subblock's index; NULL until it has run */
    GArray *warming;                   /* by stream: how many more accesses only warm the caches up */
} CacheSimulation;

/* The results can later be summed by `grouping`, or by any grouping whose places are coarser. */
struct cache_simulation *simulation_new(const struct cache_config *model, const struct grouping *grouping);
void simulation_free(struct cache_simulation *simulation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheSimulation, simulation_free)

/* `data` is the simulation. */
reference_consumer simulation_take;
/* Adds the counts that the plans still hold to the results. Call it before reading those. */
void simulation_finish(struct cache_simulation *simulation);
