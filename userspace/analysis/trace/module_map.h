/* Finds the cue for a place in a trace, and compiles each function when it is first met. */
#pragma once

#include "analysis/trace/decode_plan.h"

struct spot {
    struct record_plan *record_plan; /* NULL if there is no such place */
    uint64_t bias;
};

struct module_map {
    GHashTable *builds;      /* by their IDs */
    GHashTable *processes;   /* by their ids */
    GPtrArray *record_plans; /* by their stretches' `index` */
    uint32_t most_words;     /* of any cue */
    uint32_t load_count;
};

struct module_map *module_map_new(void);
void module_map_free(struct module_map *module_map);

void module_map_add_load(struct module_map *module_map, const struct trace_load *given);
/* A place means the same wherever this number is the same. */
uint32_t module_map_era(const struct module_map *module_map, uint32_t process, uint64_t time);
struct spot module_map_find(struct module_map *module_map, uint32_t process, uint64_t time, uint64_t place);
