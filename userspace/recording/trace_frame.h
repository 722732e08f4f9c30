/*
 * A frame is some chunks of one thread, compressed as one with zstd. Each chunk is a frame_entry and then
 * its bytes. A squeezed one has instead a bit for each byte that is not zero, from the lowest on and in whole
 * pairs of bytes, and then those bytes.
 *
 * A third to a half of a trace is zeros. Where it does not repeat itself, they are in runs so short that zstd
 * would spend most of its time on them.
 */
#pragma once

#include "arch/squeeze.h"
#include "recording/traces.h"

struct frame_entry {
    uint64_t time;
    uint32_t size;
    uint8_t is_squeezed;
} __attribute__((packed));

#define TRACE_FRAME_MAX_BYTES (4U << 20)
#define TRACE_FRAME_MAX_ENTRY                                                                                \
    (sizeof(struct frame_entry) + TRACE_CHUNK_BYTES / 8 + TRACE_CHUNK_BYTES + SQUEEZE_GROUP)

/* Where to lay a chunk that is not to be squeezed, with its padding. */
static inline uint8_t *trace_frame_place(uint8_t *entry)
{
    return entry + sizeof(struct frame_entry);
}

/* Squeezes the chunk, unless it lies at that place. Returns the size of the entry. */
uint32_t trace_frame_put(uint8_t *entry, const struct trace_chunk *chunk);
/*
 * Gives the chunk its time, size and bytes, which go into `room` with their padding. Returns the size of the
 * entry, or 0 if it is not one that fits in `left`.
 */
uint32_t trace_frame_get(const uint8_t *entry, uint32_t left, struct trace_chunk *chunk,
                         uint8_t room[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING]);
