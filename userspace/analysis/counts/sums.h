/*
 * Adds up the counters of many sets, function by function.
 *
 * Solving a flow is linear: the solution of a sum of counters is the sum of their solutions. So the counters
 * of all the sets that go to the same rows are added first, and each function is then solved once, however
 * many threads ran it.
 *
 * A caller adds any number of sets, and then calls sums_take() until it returns false. That gives only the
 * functions that had counts, and leaves all sums at zero for the next round.
 */
#pragma once

#include "analysis/counts/estimate.h"
#include "analysis/counts/plan.h"
#include "analysis/counts/slowdown.h"

/* The sums of one function's counters. Each array has one element for each counter. */
struct function_sums {
    struct plan *plan;
    uint64_t *counts;              /* from sums_add() */
    struct components *components; /* from sums_add_weighted(); NULL after sums_add() */
};

struct sums *sums_new(const struct recording *recording, struct planner *planner);
void sums_free(struct sums *sums);

/*
 * Both add a set's list of counters, which has an element for each module, and fail if it is malformed. They
 * must not be mixed in one round. The second adds each counter times `weight`.
 */
bool sums_add(struct sums *sums, const struct counters *list, GError **error);
bool sums_add_weighted(struct sums *sums, const struct counters *list, const struct components *weight,
                       GError **error);
/* Gives the next function that has sums. They last until the next call. Returns false when none is left. */
bool sums_take(struct sums *sums, struct function_sums *summed);

/*
 * Counters are *unexplained* if their function's note is missing or damaged, and are then left out. This
 * returns how often that has happened so far.
 */
uint64_t sums_unexplained(const struct sums *sums);
bool sums_has_unexplained(const struct sums *sums, const struct module *module);

/* Adds to `work` how much the twins did to produce these counters. It does not change the sums. */
bool sums_measure(struct sums *sums, const struct counters *list, struct twin_work *work, GError **error);
