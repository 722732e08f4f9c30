/*
 * Finds and makes the sets of a thread.
 *
 * They form a tree. The root is the context outside all regions, and a set has a child for each region that
 * has been entered from it. Only that thread changes the tree or follows its links to children, so those need
 * no ordering.
 *
 * A region that is entered again while it is open moves to the end of the chain, so recursion needs only a
 * bounded number of sets. A region that the thread has inherited has other sets than one that it opens
 * itself.
 *
 * A set is named by its slot. The functions that make one return 0 if there is no room.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* `owner` is the index of the thread's record, plus 1. */
uint32_t set_create_root(struct runtime_process *process, uint32_t owner) RUNTIME_PRIVATE(set_create_root);
/* The context that results from entering a region in the context `from`. */
uint32_t set_enter(struct runtime_process *process, uint32_t from, uint64_t region, bool is_inherited)
    RUNTIME_PRIVATE(set_enter);
/* Like set_enter() for a region that is not inherited, but returns 0 unless `from` has that child already. */
uint32_t set_find(const struct runtime_process *process, uint32_t from, uint64_t region)
    RUNTIME_PRIVATE(set_find);
/* One of the set's ARENA_SAMPLES samples, chosen by `number` modulo that. */
uint32_t set_sample(struct runtime_process *process, uint32_t set, uint32_t number)
    RUNTIME_PRIVATE(set_sample);
/* Notes that an entry to `set` has its execution counted in `slot`: the set itself, a sample of it, or 0. */
void set_count_entry(const struct runtime_process *process, uint32_t set, uint32_t slot)
    RUNTIME_PRIVATE(set_count_entry);
