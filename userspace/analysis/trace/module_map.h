/*
 * Finds the record plan for a place in a trace, and compiles each function when it is first met.
 *
 * A place (layout/trace.h) holds a module's index in its process and an address there. What it means can
 * change with time, because a library may be unloaded and loaded again elsewhere. So the map keeps every load
 * of each process. Loads of the same build, in any process, share their compiled functions.
 */
#pragma once

#include "analysis/trace/decode_plan.h"

/* What a place stands for. */
struct resolved_place {
    struct record_plan *plan; /* NULL if there is no such place */
    uint64_t bias;            /* of the load that it is in */
};

struct module_map {
    GHashTable *builds;    /* by identity */
    GHashTable *processes; /* by a recording_process's `id` */
    GPtrArray *plans;      /* all that have been compiled, by their subblock's `index` */
    uint32_t most_words;   /* the largest `word_count` among those */
    uint32_t load_count;
};

struct module_map *module_map_new(void);
void module_map_free(struct module_map *map);

void module_map_add_load(struct module_map *map, const struct trace_load *given);
/*
 * A number for the process's latest load at that time. While it is the same, so is the meaning of every
 * place, which makes it a key for caching.
 */
uint32_t module_map_generation(const struct module_map *map, uint32_t process, uint64_t time);
struct resolved_place module_map_find(struct module_map *map, uint32_t process, uint64_t time,
                                      uint64_t place);
