/* A snapshot in progress, for the files that copy other parts of an arena than its totals. */
#pragma once

#include "collect/snapshot/baseline.h"
#include "collect/snapshot/snapshot.h"
#include "layout/arena.h"

struct snapshot {
    struct ledger *ledger;
    struct history *history;
    const struct process_state *process;
    struct baseline *baseline; /* NULL without rotation */
    struct arena_header header;
    GArray *modules; /* of struct loads */
    struct arena_thread *threads;
    struct arena_set *sets;
    struct heartbeat *presences;
    bool changed;
};

/* Of a slot's counters for a module, or for module 0 its statistics. Slot 0 stands for the header. */
static inline uint64_t snapshot_key(uint32_t module, uint32_t slot)
{
    return (uint64_t)module * ARENA_MAX_SLOTS + slot;
}

/* Reads the arena's tables, given the first three fields. False if it has none. Close it in any case. */
bool snapshot_open(struct snapshot *snapshot);
void snapshot_close(struct snapshot *snapshot);

bool snapshot_has_set(const struct snapshot *snapshot, uint32_t slot);
/* Whether the slot is a set, and not the root set of a process that is counted only in regions. */
bool snapshot_counts_set(const struct snapshot *snapshot, uint32_t slot);
/* These return the number in the recording. `owner` is an index in `threads`, plus 1. */
uint32_t snapshot_register_set(struct snapshot *snapshot, uint32_t slot);
uint32_t snapshot_register_thread(struct snapshot *snapshot, uint32_t owner);
