/*
 * Maps the arena's slots, and the entries of its tables, as they are needed.
 *
 * A slot's address follows from its number, and slots lie far apart to leave room for libraries that are
 * loaded later. To reserve all those addresses would break a program that limits its address space or locks
 * its memory. So only what is used is mapped: for each set, its statistics with the executable's counters,
 * and in the arena's second half the libraries' counters.
 *
 * The runtime keeps no descriptor, so it cannot map more of the file with mmap(). Instead it grows the last
 * mapping over the gap with mremap(), and then unmaps the gap.
 *
 * The kernel limits the number of mappings. Near that limit the gaps stay mapped, so that all further slots
 * are joined in one mapping.
 *
 * This file makes its system calls whenever it is asked to. reserve.h decides when that is safe.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* How many slots a buffer takes, or with 0 bytes a set. */
uint32_t slots_for(const struct runtime_process *process, uint64_t bytes) RUNTIME_PRIVATE(slots_for);
/* Whether the process has used much of what it may map. */
bool slots_are_scarce(const struct runtime_process *process) RUNTIME_PRIVATE(slots_are_scarce);
/* Whether an entry of a table is mapped. `mapped_end` is that table's field in struct arena_mappings. */
bool slots_table_holds(const struct runtime_process *process, const uint64_t *mapped_end, const void *entry)
    RUNTIME_PRIVATE(slots_table_holds);

/* ---- With the lock held ---- */

/* Maps a buffer, or with 0 bytes a set. Returns its first slot, or 0. */
uint32_t slots_map_next(struct runtime_process *process, uint64_t buffer_bytes)
    RUNTIME_PRIVATE(slots_map_next);
/* Maps a table up to and including an entry. */
bool slots_grow_table(const struct runtime_process *process, uint64_t *mapped_end, const void *last_entry)
    RUNTIME_PRIVATE(slots_grow_table);
/* Gives every set, present and future, so many bytes for the libraries' counters. */
bool slots_map_libraries(struct runtime_process *process, uint64_t bytes)
    RUNTIME_PRIVATE(slots_map_libraries);
/* Unmaps all slots but slot 0. */
void slots_unmap(const struct runtime_process *process) RUNTIME_PRIVATE(slots_unmap);
