/* The addresses of the parts of the process's arena, and the words in its header that any thread may
 * change. */
#pragma once

#include "layout/arena.h"
#include "state/process.h"

/* NULL while there is none. */
static inline struct arena *arena_of(const struct runtime_process *process)
{
    return (struct arena *)process->control.arena;
}

/* Readable once there has been an arena. After its release this is a private page of zeros. */
static inline struct arena_header *arena_header(const struct runtime_process *process)
{
    return (struct arena_header *)process->arena_base;
}

static inline void *arena_slot(const struct runtime_process *process, uint32_t slot)
{
    return (char *)arena_of(process) + arena_slot_offset(process->geometry.stride, slot);
}

static inline struct arena_set_stats *arena_stats(const struct runtime_process *process, uint32_t slot)
{
    return arena_slot(process, slot);
}

static inline volatile uint64_t *arena_check_word(const struct runtime_process *process, uint32_t slot)
{
    return (uint64_t *)((char *)arena_slot(process, slot) + process->geometry.check_offset);
}

/* Nothing depends on the order of losses, so the addition is relaxed. */
static inline void arena_header_count_loss(struct arena_header *header, enum arena_loss loss)
{
    __atomic_fetch_add(&header->losses[loss], 1, __ATOMIC_RELAXED);
}

static inline void arena_count_loss(const struct runtime_process *process, enum arena_loss loss)
{
    arena_header_count_loss(arena_header(process), loss);
}

/* Asks the collector to look at the modules again. The release pairs with the collector's read of `changes`,
 * after which it reads the table of modules. */
static inline void arena_announce_change(struct arena *arena)
{
    __atomic_fetch_add(&arena->header.changes, 1, __ATOMIC_RELEASE);
}

/* Ends the runtime's system calls once the collector has found a filter that the process did not see. */
static inline void arena_heed_new_filter(struct runtime_process *process)
{
    if (!process->sees_filters && process->armed && arena_header(process)->allowance.has_new_filter)
        process->control.makes_no_calls = 1;
}
