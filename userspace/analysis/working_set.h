/* A set of cache lines, as a sparse bitmap. Starts as {0}. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct working_set {
    GHashTable *patches;
    struct patch *last;
    uint64_t lines;
};

/* What several sets may take together. */
struct allowance {
    uint64_t patches;
    bool ran_out; /* so some lines were not added */
};

/* About 1 GiB, which holds 256 GiB of 64-byte lines if they lie close together. */
#define WORKING_SET_ALLOWANCE ((struct allowance){.patches = 1 << 23})

void working_set_add(struct working_set *set, uint64_t line, struct allowance *allowance);
void working_set_merge(struct working_set *set, const struct working_set *other, struct allowance *allowance);
void working_set_clear(struct working_set *set);
