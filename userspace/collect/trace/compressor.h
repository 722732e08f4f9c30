/*
 * Compresses the frames of traces (recording/trace_frame.h) with zstd, on as many threads as there are
 * processors. The caller begins a frame, fills it, submits it, and may use it again once it is done.
 */
#pragma once

#include "recording/trace_frame.h"

struct compressor_frame {
    struct recording_frame record;
    uint8_t *entries;  /* for the caller to fill, up to `record.size`; NULL once the frame is done */
    void *compressed;  /* `record.stored` bytes, once the frame is done */
    uint64_t raw_size; /* of its chunks, before they were packed */
    bool packs;        /* whether the caller should leave out the zeros of each chunk */
    bool is_done;
};

/* `capacity` is the most bytes of entries in a frame. It is raised if it would not hold one chunk. */
struct compressor *compressor_new(uint32_t capacity);
/* Waits for the frames that have been submitted. */
void compressor_free(struct compressor *compressor);

struct compressor_frame *compressor_begin_frame(struct compressor *compressor, uint32_t stream,
                                                uint64_t time);
/* Whether another chunk might not fit. */
bool compressor_frame_is_full(const struct compressor *compressor, const struct compressor_frame *frame);
/* Waits while the threads are behind. The caller keeps the frame, but leaves it alone until it is done. */
void compressor_submit(struct compressor *compressor, struct compressor_frame *frame);
bool compressor_is_done(struct compressor *compressor, const struct compressor_frame *frame);
void compressor_wait(struct compressor *compressor, const struct compressor_frame *frame);
/* For a frame that is done, or was never submitted. */
void compressor_frame_free(void *frame);

/* The compressed size of all frames that are done. */
uint64_t compressor_total(struct compressor *compressor);
