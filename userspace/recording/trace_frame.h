/*
 * A *frame* is the unit in which traces are stored: some chunks of one thread, compressed together with zstd.
 *
 * Before compression, each chunk is a frame_entry and then its bytes, either as they are or *packed*
 * (arch/zero_packing.h). A third to a half of a trace is zeros. Where a trace does not repeat itself, they
 * come in runs so short that zstd would spend most of its time on them, and packing takes them out far more
 * quickly.
 */
#pragma once

#include "arch/zero_packing.h"
#include "recording/trace_chunk.h"

struct frame_entry {
    uint64_t time;
    uint32_t size;
    uint8_t is_packed;
} __attribute__((packed));

#define TRACE_FRAME_MAX_BYTES (4U << 20)
/*
 * The room that writing one entry may need: the header, the bitmap, the bytes, and the overrun of
 * pack_zeros().
 */
#define TRACE_FRAME_MAX_ENTRY                                                                                \
    (sizeof(struct frame_entry) + TRACE_CHUNK_BYTES / 8 + TRACE_CHUNK_BYTES + ZERO_PACKING_GROUP)

/*
 * Where an entry has its bytes. A chunk that is not to be packed is read straight to there, with its
 * padding.
 */
static inline uint8_t *trace_frame_place(uint8_t *entry)
{
    return entry + sizeof(struct frame_entry);
}

/*
 * Writes an entry, and returns its size. The chunk is packed unless it already lies at trace_frame_place().
 */
uint32_t trace_frame_put(uint8_t *entry, const struct trace_chunk *chunk);
/*
 * Reads an entry into `chunk`, whose bytes go into `room` with their padding. The chunk's time never goes
 * back. Returns the size of the entry, or 0 if it is malformed or longer than `left`.
 */
uint32_t trace_frame_get(const uint8_t *entry, uint32_t left, struct trace_chunk *chunk,
                         uint8_t room[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING]);
