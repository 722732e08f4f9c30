/*
 * A frame is some chunks of one thread, compressed as one with zstd. Each chunk is its size, in 4 bytes with
 * the lowest first, then its bytes, then TRACE_CHUNK_PADDING zeros. So a reader can use it where it lies.
 */
#pragma once

#include "recording/traces.h"

#include <string.h>

#define TRACE_FRAME_MAX_BYTES (4U << 20)
#define TRACE_FRAME_PREFIX sizeof(uint32_t)
#define TRACE_FRAME_MAX_ENTRY (TRACE_FRAME_PREFIX + TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING)

/* A thread that was killed may not have written the time of its last chunk. Times never go back. */
static inline uint64_t trace_chunk_time(const uint8_t *bytes, uint64_t earlier)
{
    struct trace_sync sync;

    memcpy(&sync, bytes, offsetof(struct trace_sync, thread_pointer));
    return sync.tag == TRACE_TAG_SYNC ? MAX(sync.time, earlier) : earlier;
}
