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
struct packer *packer_new(uint32_t capacity);
/* Waits for the frames that it has. */
void packer_free(struct packer *packer);

struct frame *packer_begin_frame(struct packer *packer, uint32_t stream, uint64_t time);
bool packer_frame_is_full(const struct packer *packer, const struct frame *frame);
/* Waits while the threads are behind. The frame stays the caller's, who must not touch it until it is packed.
 */
void packer_submit(struct packer *packer, struct frame *frame);
bool packer_has_packed(struct packer *packer, const struct frame *frame);
void packer_wait(struct packer *packer, const struct frame *frame);
/* For one that is packed, or was never submitted. */
void frame_free(void *frame);

/* Compressed bytes so far. */
uint64_t packer_total(struct packer *packer);
