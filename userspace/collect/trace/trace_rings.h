/* Reads the rings in which one process's threads leave their traces (layout/trace.h). None is trusted. */
#pragma once

#include "recording/traces.h"

struct ring {
    int arena;
    uint32_t owner;  /* the index of its thread in the arena, plus 1 */
    uint64_t offset; /* in the arena */
    uint64_t first_chunk;
    uint64_t read;
    uint64_t ready; /* the chunks before this will not change */
    uint64_t gaps;
    bool is_damaged; /* it is read no further */
};

/*
 * Brings a process's struct ring up to date, and adds those that are new. `rings` is by thread index, with
 * NULL for a thread that has none. `is_last` if its threads have stopped writing.
 */
void rings_survey(GPtrArray *rings, int arena, uint32_t session, bool is_last);
/* That of a chunk from `read` up to `ready`, or `earlier` if that is later. */
uint64_t ring_chunk_time(const struct ring *ring, uint64_t chunk, uint64_t earlier);
/* Copies out the next chunk, with TRACE_CHUNK_PADDING, and gives its room back. Returns its trimmed size. */
uint32_t ring_take_chunk(struct ring *ring, uint8_t *bytes);
