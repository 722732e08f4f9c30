/* A trace as text, with a line for each reference: see docs/trace.md. */
#pragma once

#include "analysis/trace/reference_batch.h"
#include "output/buffers/write_buffer.h"

/* Starts as zeros, but for the spool's file. Flush the spool at the end. */
struct trace_text {
    const struct thread *thread;
    const char *region;
    struct write_buffer buffer;
};

/* A region is marked whenever `region` is another pointer. */
void trace_text_write(struct trace_text *text, const struct thread *thread, const char *region,
                      const struct reference_batch *batch);
