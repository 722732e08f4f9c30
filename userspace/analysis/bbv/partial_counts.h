/*
 * Turns counters that were read in mid-run into how much each block has gained since the last reading.
 *
 * Only some edges have counters, and the blocks' counts are solved from them (counts/flow.h). That assumes
 * that every execution has left its function. In mid-run some have not, and a tick reads the counters while
 * they change, so a solved count may be too high, too low, or even negative.
 *
 * So this keeps, for each function that ran in a set, its counters so far, its final counts, and how much of
 * each count has been handed out. A count is handed out only as far as it has risen, and never beyond its
 * final value. Thus no gain is negative, and all gains add up to exactly what `dbmbpf report` shows.
 */
#pragma once

#include "analysis/counts/plan.h"

/*
 * What one block has gained. Blocks without instructions have none, and a block may have several in one list.
 */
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

/* The same gains twice: by block, and by set. They are valid until the next call that returns gains. */
struct gains {
    const struct block_gain *blocks;
    size_t block_count;
    const struct set_gain *sets;
    size_t set_count;
};

/* One function in one set. */
struct function_counts {
    const struct set *set;
    const struct plan *plan;
    uint32_t module;        /* its index */
    uint32_t first_counter; /* its index in the module */
    uint32_t counter_count;
    uint32_t tracked_count;
    uint64_t *values; /* its counters so far, to which the caller adds */
    struct tracked_count *tracked;
    bool is_changed; /* see partial_counts_mark_changed() */
};

typedef struct partial_counts PartialCounts;

/* `selected` says for each set whether to include it. With NULL, all that were counted are included. */
struct partial_counts *partial_counts_new(const struct recording *recording, const bool *selected);
void partial_counts_free(struct partial_counts *partial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartialCounts, partial_counts_free)

/*
 * A set has function_counts only between these two calls, because those of all threads at once may not fit in
 * memory. They start at zero. After a failure, `partial` can only be freed.
 */
bool partial_counts_open(struct partial_counts *partial, const GPtrArray *sets, GError **error);
void partial_counts_close(struct partial_counts *partial, const GPtrArray *sets);

/* The function of an open set that has this counter of the module, or NULL. */
struct function_counts *partial_counts_find(const struct partial_counts *partial, const struct set *set,
                                            const struct module *module, uint32_t counter);
/* Has the next partial_counts_take_gains() solve this function again. */
void partial_counts_mark_changed(struct partial_counts *partial, struct function_counts *counts);
/* Sets the counters of a set's functions to zero. What has been handed out stays so. */
void partial_counts_restart(struct partial_counts *partial, const struct set *set);

/*
 * Solves the functions that were marked as changed, and hands out what they have gained. If `running` is not
 * NULL, the thread was in that function, and about to run its `block`.
 */
struct gains partial_counts_take_gains(struct partial_counts *partial, const struct function_counts *running,
                                       uint32_t block);
/* Hands out all that these open sets still lack of their final counts. */
struct gains partial_counts_take_rest(struct partial_counts *partial, const GPtrArray *sets);
/* The final counts of these sets. They need not be open, and this is faster than opening them. */
bool partial_counts_total(struct partial_counts *partial, const GPtrArray *sets, struct gains *total,
                          GError **error);
