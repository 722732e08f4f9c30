/*
 * For a recording that counted only a sample, decides whose counters stand for what each set left uncounted,
 * and with what weights. Read estimate.h first.
 *
 * Sets are alike if they are of the same program and had the same chain of regions open. Such sets form a
 * *population*, and within each:
 *
 * 1. A set with a large enough sample is scaled from its own sample.
 * 2. The other sets form a *pool*, which is scaled from the sum of their samples.
 * 3. If the pool has no sample at all, its counts are guessed from the samples of the whole population, or
 *    failing that from the first executions, which `--every` always counts.
 *
 * None of this depends on the grouping, so every report of a recording has the same totals.
 */
#pragma once

#include "analysis/counts/owners.h"
#include "analysis/counts/sums.h"

struct weighted_counters {
    const struct counters *list;
    struct components weight;
};

/* The rows that get a part of an extrapolation, and the factor that gives their part. */
struct scaled_chain {
    const struct owner_chain *chain;
    struct components scale;
};

/* A weighted sum of counters. It is solved once, and the result is scaled for each of some owner chains. */
struct extrapolation {
    GArray *sources; /* of struct weighted_counters */
    GArray *chains;  /* of struct scaled_chain */
};

/*
 * Returns a new array of struct extrapolation, or NULL if counters are malformed. Also notes in each owner
 * whether it is estimated, and how much of its time no sample stands for.
 */
GPtrArray *sample_weights_choose(struct owners *owners, struct sums *sums, GError **error);
