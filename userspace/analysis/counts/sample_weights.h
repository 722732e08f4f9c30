/*
 * Decides, for a recording that counted only a sample, whose counts stand for what each set left uncounted.
 * The choice does not depend on the grouping, so every view of a recording has the same totals.
 */
#pragma once

#include "analysis/counts/scope.h"
#include "analysis/counts/sums.h"

struct weighted_counters {
    const struct counters *list;
    struct lanes weight;
};

struct receiver {
    const struct batch *batch;
    struct lanes scale;
};

/* A weighted sum of counters, to be solved once and added to the rows of some batches. */
struct projection {
    GArray *sources;   /* of struct weighted_counters */
    GArray *receivers; /* of struct receiver */
};

/* Returns the struct projection, and marks the scopes that are estimated or were not reached. */
GPtrArray *sample_weights_project(struct scopes *scopes, struct sums *sums, GError **error);
