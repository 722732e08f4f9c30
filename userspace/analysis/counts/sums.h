/*
 * Sums of sets' counters. The flow is linear, so however many sets go into a row, each function is solved
 * once.
 */
#pragma once

#include "analysis/counts/estimate.h"
#include "analysis/counts/plan.h"
#include "analysis/counts/slowdown.h"

/* A function that some of the counters were about. */
struct function_sums {
    struct plan *plan;
    uint64_t *counts;              /* one for each of its slots, from sums_add(), */
    struct components *components; /* and from sums_add_weighted() */
};

struct sums *sums_new(const struct recording *recording, struct planner *planner);
void sums_free(struct sums *sums);

/* Each takes a whole list. Use one or the other until all is taken. */
bool sums_add(struct sums *sums, const struct counters *list, GError **error);
bool sums_add_weighted(struct sums *sums, const struct counters *list, const struct components *weight,
                       GError **error);
/* The next function, whose sums last until the next call and are then zeroed. False once all are taken. */
bool sums_take(struct sums *sums, struct function_sums *summed);

/* How often counters were left out so far, because their function's note is missing or damaged. */
uint64_t sums_unexplained(const struct sums *sums);
bool sums_has_unexplained(const struct sums *sums, const struct module *module);

/* Adds what the counters stand for. */
bool sums_measure(struct sums *sums, const struct counters *list, struct twin_work *work, GError **error);
