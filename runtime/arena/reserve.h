/*
 * Hands out slots and table entries, and decides when they are mapped.
 *
 * Mapping takes system calls, for which a seccomp filter may kill the process. So there are three cases:
 *
 * - A process that sees every filter before it is installed (start/interpose.h) maps each slot when it needs
 *   it.
 * - Before a tight filter, which is one that forbids those calls, it maps a reserve and gets no more after
 *   that.
 * - A process in which a filter can come unseen uses a reserve too. When that is used up, it asks the
 *   collector whether there is a new filter, and if there is none, maps a reserve twice as large.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Returns the first of enough slots for a buffer, or with 0 bytes a slot for a set. 0 if there is no room. */
uint32_t reserve_take_slot(struct runtime_process *process, uint64_t buffer_bytes)
    RUNTIME_PRIVATE(reserve_take_slot);
/* Maps an entry of a table if need be. `mapped_end` is that table's field in struct arena_mappings. */
bool reserve_take_entry(struct runtime_process *process, uint64_t *mapped_end, const void *entry)
    RUNTIME_PRIVATE(reserve_take_entry);
/* Whether new threads should reuse the sets of those that have ended. */
bool reserve_is_low(const struct runtime_process *process) RUNTIME_PRIVATE(reserve_is_low);

/* With the lock held. Maps the first reserve of a process that does not see filters. */
void reserve_for_unseen_filters(struct runtime_process *process) RUNTIME_PRIVATE(reserve_for_unseen_filters);
/* With the lock held. `address_space_bytes` is what the process has mapped in all, or 0 if that is
 * unknown. */
void reserve_for_tight_filter(struct runtime_process *process, uint64_t address_space_bytes)
    RUNTIME_PRIVATE(reserve_for_tight_filter);
