/*
 * Decides, for a recording that counted only a sample, whose counts stand for what each set left uncounted.
 * The choice does not depend on the grouping, so every view of a recording has the same totals.
 */
#pragma once

#include "analysis/counts/owners.h"
#include "analysis/counts/sums.h"

struct weighted_counters {
    const struct counters *list;
    struct components weight;
};

struct scaled_chain {
    const struct owner_chain *chain;
    struct components scale;
};

/* A weighted sum of counters, to be solved once and added to the rows of some batches. */
struct extrapolation {
    GArray *sources; /* of struct weighted_counters */
    GArray *chains;  /* of struct scaled_chain */
};

/* Returns the struct extrapolation, and marks the scopes that are estimated or were not reached. */
GPtrArray *sample_weights_choose(struct owners *owners, struct sums *sums, GError **error);
