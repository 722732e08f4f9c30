/*
 * An account for each function that ran in a set: its counters so far, and how much of its final counts has
 * been paid out. Counters need not agree while they run, but what is paid out is never negative, and in the
 * end it is exactly what a report has.
 */
#pragma once

#include "analysis/counts/plan.h"

/* Only of blocks that have instructions. One may come more than once. */
struct block_gain {
    const struct set *set;
    const struct module *module;
    const struct block *block;
    uint64_t executions;
    uint64_t instructions;
};

struct set_gain {
    const struct set *set;
    uint64_t metrics[METRIC_COUNT];
};

/* What was paid out. It lasts until the next call that gives one. */
struct gains {
    const struct block_gain *blocks;
    size_t block_count;
    const struct set_gain *sets;
    size_t set_count;
};

struct account {
    const struct set *set;
    const struct plan *plan;
    uint32_t module; /* its index */
    uint32_t first_slot;
    uint32_t slot_count;
    uint32_t claim_count;
    uint64_t *slots;
    struct claim *claims;
    bool due;
};

typedef struct partial_counts PartialCounts;

/* `selected`: for each set, whether it gets accounts; or NULL for all whose counters count. */
struct partial_counts *partial_counts_new(const struct recording *recording, const bool *selected);
void partial_counts_free(struct partial_counts *partial_counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartialCounts, partial_counts_free)

/*
 * Sets have accounts, which start with nothing paid, only from the one to the other: those of all threads at
 * once may not fit in memory. After a failure the ledger is only fit to be freed.
 */
bool partial_counts_open(struct partial_counts *partial_counts, const GPtrArray *sets, GError **error);
void partial_counts_close(struct partial_counts *partial_counts, const GPtrArray *sets);

/* The account that has this slot of the module, or NULL. */
struct account *partial_counts_find(const struct partial_counts *partial_counts, const struct set *set,
                                    const struct module *module, uint32_t slot);
/* Has the next partial_counts_settle() look at it. */
void partial_counts_make_due(struct partial_counts *partial_counts, struct account *account);
/* Sets the slots of a set's accounts to zero. */
void partial_counts_restart(struct partial_counts *partial_counts, const struct set *set);

/* Pays out what the slots of the due accounts say. In `running`, if any, `block` is about to run. */
struct gains partial_counts_settle(struct partial_counts *partial_counts, const struct account *running,
                                   uint32_t block);
/* What these sets have not been paid yet. */
struct gains partial_counts_balance(struct partial_counts *partial_counts, const GPtrArray *sets);
/* All that they will have been paid in the end. They need not be open, and this is faster than opening them.
 */
bool partial_counts_total(struct partial_counts *partial_counts, const GPtrArray *sets, struct gains *total,
                          GError **error);
