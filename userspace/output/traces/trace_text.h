/* A trace as text, with a line for each reference: see docs/trace.md. */
#pragma once

#include "analysis/trace/reference_batch.h"
#include "output/buffers/write_buffer.h"

/* Starts as zeros, except for the buffer's file. The caller flushes the buffer at the end. */
struct trace_text {
    const struct thread *thread; /* of the last batch */
    const char *region;          /* of the last batch */
    struct write_buffer buffer;
};

/* `region` is compared by its address, and a comment line names it whenever it changes. */
void trace_text_write(struct trace_text *text, const struct thread *thread, const char *region,
                      const struct reference_batch *batch);
