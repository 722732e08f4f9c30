/*
 * Reads the rings in the arena in which one process's threads leave their traces (layout/trace.h). A ring's
 * header is not trusted: one that contradicts itself is marked as damaged, and read no further.
 */
#pragma once

#include "recording/traces.h"

/* How far one ring has been read. Chunks are numbered from 0 up, and the numbers do not wrap around. */
struct ring_cursor {
    int arena;
    uint32_t owner;       /* the index of its thread in the arena, plus 1 */
    uint64_t offset;      /* in the arena */
    uint64_t first_chunk; /* the distance from `offset` to the ring's first chunk */
    uint64_t read;        /* the next chunk to read */
    uint64_t ready;       /* the chunks before this one are finished */
    uint64_t gaps;
    bool is_damaged;
};

/*
 * Brings a process's cursors up to date, and adds one for each new ring. `rings` goes by the index of a
 * thread, and has NULL for a thread without a ring. `is_last` says that the threads have stopped writing, so
 * that all chunks are finished.
 */
void trace_rings_update(GPtrArray *rings, int arena, uint32_t session, bool is_last);
/* The time of a chunk from `read` up to `ready`. It is at least `earlier`, the time of the chunk before. */
uint64_t ring_cursor_chunk_time(const struct ring_cursor *ring, uint64_t chunk, uint64_t earlier);
/*
 * Copies the next chunk to `bytes`, followed by TRACE_CHUNK_PADDING zeros, and gives its room back to the
 * thread. Returns the chunk's size without the zeros at its end.
 */
uint32_t ring_cursor_take_chunk(struct ring_cursor *ring, uint8_t *bytes);
