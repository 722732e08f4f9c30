/* Runs decoded references through the caches, and charges each to its set and its place in the code. */
#pragma once

#include "analysis/cachesim/hierarchy.h"
#include "analysis/counts/grouping.h"
#include "analysis/table/keyed_list.h"
#include "analysis/trace/reference_batch.h"

#define SIMULATION_MAX_RANGE (UINT64_C(1) << 38)

/* Code, as finely as the grouping needs, in terms that outlast the collector's modules. */
struct locus {
    struct key key;
    const char *identity; /* NULL if the grouping has no place */
    uint32_t function;
    uint64_t address; /* of one of its instructions */
};

struct charge {
    struct key key;
    uint32_t process; /* these two are for traces_set() */
    uint32_t slot;
    const struct locus *locus;
    struct account account;
};

typedef struct cache_simulation {
    struct hierarchy *hierarchy;
    struct grouping grouping;
    struct keyed_list loci;
    struct keyed_list charges;
    struct charge *last_charge;
    struct account warm_up; /* has what is in no charge */
    uint64_t gaps;          /* after which a thread warmed up */
    GPtrArray *block_plans; /* by a stretch's index */
    GArray *warming;        /* by stream: the accesses that are still to be left out */
} CacheSimulation;

/* Its rows can later have `grouping`, or any with coarser places. */
struct cache_simulation *simulation_new(const struct cache_model *model, const struct grouping *grouping);
void simulation_free(struct cache_simulation *simulation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheSimulation, simulation_free)

/* `data` is the simulation. */
reference_consumer simulation_take;
/* Completes the charges. */
void simulation_finish(struct cache_simulation *simulation);
