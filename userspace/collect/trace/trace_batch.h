/* The part of one process's traces that the store writes in one round. */
#pragma once

#include "collect/snapshot/process_rows.h"
#include "collect/trace/compressor.h"

/* Says at what address the process has a module, which a reader needs in order to decode the trace. */
struct batched_load {
    const struct module_file *file;
    struct recording_load record; /* its `module` is filled in as it is written */
};

/* A stream is the trace from one thread's ring. */
struct batched_stream {
    uint32_t id;
    uint32_t owner; /* the index of its thread in the arena, plus 1 */
    uint64_t gaps;
};

typedef struct trace_batch {
    uint32_t process;
    GArray *loads;     /* those that are new since the batch before */
    GArray *streams;   /* all that the process has */
    GPtrArray *frames; /* the new struct compressor_frame, in the order in which they were ended */
} TraceBatch;

struct trace_batch trace_batch_start(uint32_t process);
void trace_batch_clear(struct trace_batch *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TraceBatch, trace_batch_clear)

/*
 * Take the batch, then a snapshot, and then call this. `rows` then has every thread and set that the frames
 * name.
 */
void trace_batch_write(const struct trace_batch *batch, struct snapshot_output *output,
                       const struct process_rows *rows);
