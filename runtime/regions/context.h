/* Finds the sets for the regions that an armed thread has inherited or opened. Each open region notes the set
 * of the context inside it, so an END only has to look one entry down. */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* False for the context outside all regions, unless the request is for all code. */
static inline bool context_is_counted(const struct runtime_process *process,
                                      const struct runtime_thread *thread, uint32_t set)
{
    return process->whole || set != thread->record->root;
}

/* The set for the first `depth` open regions. */
uint32_t context_at(struct runtime_thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_at);
/* The slot that counts that context outside bursts, or 0 if this execution is not in the sample. */
uint32_t context_slot_at(struct runtime_thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_slot_at);
/* Gives the open region at `depth` its set. Returns false if that is not an entry to be counted: the region
 * is not asked for or has no room, and so has the enclosing set, or it stands for a chain. */
bool context_enter(struct runtime_thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_enter);
/* Finds new sets for the open regions from `depth` on, after the regions around them have changed. */
void context_find_from(struct runtime_thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_find_from);
/* Finds the sets of the inherited regions and of all the open ones. */
void context_find_all(struct runtime_thread *thread) RUNTIME_PRIVATE(context_find_all);
