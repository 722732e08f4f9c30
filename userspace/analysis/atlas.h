/* Finds the cue for a place in a trace, and compiles each function when it is first met. */
#pragma once

#include "analysis/script.h"

struct spot {
    struct cue *cue; /* NULL if there is no such place */
    uint64_t bias;
};

struct atlas {
    GHashTable *builds;    /* by their IDs */
    GHashTable *processes; /* by their ids */
    GPtrArray *cues;       /* by their stretches' `index` */
    uint32_t site_count;
    uint32_t most_words; /* of any cue */
    uint32_t load_count;
};

struct atlas *atlas_new(void);
void atlas_free(struct atlas *atlas);

void atlas_add_load(struct atlas *atlas, const struct trace_load *given);
/* A place means the same wherever this number is the same. */
uint32_t atlas_era(const struct atlas *atlas, uint32_t process, uint64_t time);
struct spot atlas_find(struct atlas *atlas, uint32_t process, uint64_t time, uint64_t place);
