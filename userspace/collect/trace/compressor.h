/* Compresses the frames of traces (recording/trace_frame.h), on as many threads as there are processors. */
#pragma once

#include "recording/trace_frame.h"

struct frame {
    struct recording_frame record;
    uint8_t *chunks;   /* until it is packed, */
    void *data;        /* and from then on */
    uint64_t raw_size; /* of its chunks */
    bool squeezes;
    bool is_packed;
};

/* No frame holds more than `capacity` bytes. */
struct compressor *compressor_new(uint32_t capacity);
/* Waits for the frames that it has. */
void compressor_free(struct compressor *compressor);

struct frame *compressor_begin_frame(struct compressor *compressor, uint32_t stream, uint64_t time);
bool compressor_frame_is_full(const struct compressor *compressor, const struct frame *frame);
/* Waits while the threads are behind. The frame stays the caller's, who must not touch it until it is packed.
 */
void compressor_submit(struct compressor *compressor, struct frame *frame);
bool compressor_has_packed(struct compressor *compressor, const struct frame *frame);
void compressor_wait(struct compressor *compressor, const struct frame *frame);
/* For one that is packed, or was never submitted. */
void frame_free(void *frame);

/* Compressed bytes so far. */
uint64_t compressor_total(struct compressor *compressor);
