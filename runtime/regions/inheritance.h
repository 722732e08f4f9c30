/*
 * A thread that is started inside a region inherits that region, for as long as that execution of it lasts.
 *
 * Each execution that has started a thread has an *inheritance*: an entry in a table of the process, whose
 * parent is the inheritance of the region around it. The new thread learns its number
 * (inheritance_handoff.h), and counts as if those regions were open around its own. The region's END closes
 * the inheritance. The threads that have it then call the runtime at their next check, and go on with the
 * ancestors that are still open.
 *
 * The starter usually opens the inheritance, and notes it in `own_inheritances`. If plain code started the
 * thread, the new thread opens it instead, and leaves it in the starter's set (arena_set.inheritance) for the
 * starter to close.
 */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* ---- For the thread that opened the region ---- */

/* Notes the inheritance, if not 0, that the END of the open region at `depth` must close. */
void inheritance_note_own(struct runtime_thread *thread, uint32_t depth, uint32_t number)
    RUNTIME_PRIVATE(inheritance_note_own);
/* Call this before the region at `depth` is closed. */
void inheritance_end_region(struct runtime_process *process, struct runtime_thread *thread, uint32_t depth)
    RUNTIME_PRIVATE(inheritance_end_region);
/* Call this before the open regions get other sets, or none. It takes over the inheritances in their sets. */
void inheritance_leave_sets(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(inheritance_leave_sets);

/* ---- For the thread that inherits ---- */

/* Whether any inheritance in the process has closed since the last inheritance_refresh(). It is a full
 * fence. */
bool inheritance_is_stale(const struct runtime_process *process, const struct runtime_thread *thread)
    RUNTIME_PRIVATE(inheritance_is_stale);
/* Drops the regions that have ended. Returns whether the thread's inherited regions changed. */
bool inheritance_refresh(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(inheritance_refresh);
/* The chain of the thread's inherited regions and its first `depth` open ones. */
uint32_t inheritance_chain_of_thread(struct runtime_process *process, struct runtime_thread *thread,
                                     uint32_t depth) RUNTIME_PRIVATE(inheritance_chain_of_thread);
