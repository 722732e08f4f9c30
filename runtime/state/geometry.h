/*
 * Where things lie in the arena, and how much of it is mapped.
 *
 * The arena's file has the tables of `struct arena`, and then two halves of equal size. Every slot has
 * `stride` bytes in each half. A set keeps its statistics and the executable's counters in the first half,
 * and the counters of all libraries in the second. A buffer, such as a thread's deeply nested regions, takes
 * one or more slots of the first half.
 */
#pragma once

#include "arch/arch.h"
#include "layout/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* In both halves, a set's counters start this far into its slot. It is the room for struct
 * arena_set_stats. */
#define SET_COUNTERS_OFFSET (2 * PAGE_BYTES)

/* How far below the process's other mappings the arena lies, if there is room. They grow towards it. */
#define GREATEST_DISTANCE (8UL << 40)

/* Fixed when the first arena is made, since twins that are still running depend on it. */
struct arena_geometry {
    uint64_t stride;
    uint32_t slot_capacity;
    uint64_t own_bytes;        /* a set's statistics and the executable's counters, in whole pages */
    uint64_t check_offset;     /* from the start of a slot to its check word: see layout/control.h */
    uint64_t library_capacity; /* the room in each set for libraries' counters */
    uint64_t library_used;
    /* The address that the counter base moves to the start of a set's counters. It is that of the
     * executable's counters as linked, or is made up if the executable is not annotated. */
    uintptr_t linked_counters;
    uint64_t scratch_bytes;    /* the size of the scratch area: see arena/counter_base.h */
    bool maps_libraries_below; /* the second half is mapped before the tables, not after the first half */
};

/* The size of each half. */
static inline uint64_t geometry_half(const struct arena_geometry *geometry)
{
    return geometry->stride * geometry->slot_capacity;
}

/* From the arena's address to where this offset in its file is mapped. A negative distance wraps round. */
static inline uint64_t geometry_place(const struct arena_geometry *geometry, uint64_t offset)
{
    uint64_t half = geometry_half(geometry);

    return geometry->maps_libraries_below && offset > ARENA_SLOTS_OFFSET + half
               ? offset - ARENA_SLOTS_OFFSET - 2 * half
               : offset;
}

/* From a set's first half to its second in memory, and so from `linked_counters` to the scratch area. */
static inline uint64_t geometry_library_distance(const struct arena_geometry *geometry)
{
    uint64_t half = geometry_half(geometry);

    return geometry->maps_libraries_below ? -(ARENA_SLOTS_OFFSET + half) : half;
}

static inline uintptr_t geometry_scratch_start(const struct arena_geometry *geometry)
{
    return (geometry->linked_counters + geometry_library_distance(geometry)) & -PAGE_BYTES;
}

/* Slots that are mapped and not yet in use. Threads change it atomically as one word, without the lock. */
struct slot_reserve {
    _Alignas(uint64_t) uint32_t next;
    uint32_t end;
};

/* What the process has mapped of its present arena. It changes only under the lock, except where noted. */
struct arena_mappings {
    /* The offsets in the file at which the last mapping of each table, and of each half, ends. */
    uint64_t threads_end;
    uint64_t sets_end;
    uint64_t names_end;
    uint64_t first_half_end;
    uint64_t second_half_end;
    uint64_t library_bytes; /* of each set */
    uint64_t buffer_bytes;  /* of all buffers */
    uint32_t slot_count;
    uint32_t separate_mappings; /* in the first half */
    uint32_t first_joined_slot; /* from here on slots share one mapping; 0 if none do */

    /* A slot could not be had in this recording, and the collector's allowance was then `refused_at`. These
     * two are only hints, and are also written without the lock. */
    bool was_refused;
    uint64_t refused_at;
    bool is_reserving; /* slots are being mapped ahead of need, without asking for an allowance */
    struct slot_reserve reserved_sets;
    struct slot_reserve reserved_buffers;
    uint32_t reserved_set_count; /* the size of that reserve when it was last filled */
    /* These two are for collector_confirms_filters(), and change without the lock. */
    uint32_t threads_awaiting_filters;
    bool waited_in_vain;

    /* The rest is for lifecycle/release.c. */
    bool twins_hold_buffers; /* --cti or --trace was on, so an interrupted twin may hold a buffer's address */
    uint64_t made_at_tick;   /* in clock ticks since the boot */
    uint32_t last_user;      /* the index of the thread record that last kept the arena from being released */
    uint32_t unknown_thread; /* the ID of a thread without a record that did so, or 0 */
    uint32_t late_threads;   /* how many threads got a record only to say that they do not use the arena */
};
