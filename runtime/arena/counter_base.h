/*
 * How a thread's counter base selects the set that it counts in.
 *
 * A twin addresses a counter as the counter base plus the counter's address as linked. So one write of that
 * register selects another set for all modules. An executable's code needs no more than that. A library's
 * also adds its `counter_shift`, which leads into the arena's second half (state/geometry.h).
 *
 * A twin can also run on a thread that is not counting, as when a fiber moves to another thread. Such a
 * thread's base is 0, or the number of an inheritance (regions/inheritance_handoff.h), and the same sums must
 * do no harm. In an executable they lead to its own counters as linked, which nobody reads, or into the
 * padding after them. In a library they lead into the scratch area, a private mapping that exists only for
 * this.
 */
#pragma once

#include "state/arena_access.h"
#include "state/geometry.h"
#include "state/process.h"
#include "system/linkage.h"

static inline uintptr_t counter_base_for_slot(const struct runtime_process *process, uint32_t slot)
{
    return (uintptr_t)arena_slot(process, slot) + SET_COUNTERS_OFFSET - process->geometry.linked_counters;
}

/* The slot that a base selects, or 0 if it selects none. */
uint32_t counter_base_slot(const struct runtime_process *process, uintptr_t base)
    RUNTIME_PRIVATE(counter_base_slot);
/* Whether the runtime may change this thread's base. It may not if the program has put its own value
 * there. */
bool counter_base_is_ours(const struct runtime_process *process) RUNTIME_PRIVATE(counter_base_is_ours);
