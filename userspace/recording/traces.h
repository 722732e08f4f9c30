/*
 * Reads the traces that `record --trace` stored, a chunk at a time, with what is needed to decode them. A
 * *stream* is the chunks of one thread, in order.
 */
#pragma once

#include "recording/reader.h"
#include "recording/trace_chunk.h"

/* Later threads that share a thread's record (recording_thread.sharers) go on in its stream. */
struct trace_stream {
    const struct thread *thread;
    uint64_t chunks;
    uint64_t stored_bytes; /* compressed */
    uint64_t gaps;         /* each also shows as a TRACE_AFTER_LOSS, unless nothing follows it */
};

typedef struct traces Traces;

/*
 * Reads as far as the traces went when the rest of the recording was read. Fails if it was made without
 * --trace. A recording whose traces went to a sink has streams and sets, but no chunks. No error here names
 * the file.
 */
struct traces *traces_open(const struct recording *recording, GError **error);
void traces_close(struct traces *traces);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Traces, traces_close)

/* Of struct trace_stream, by their numbers. */
const GArray *traces_streams(const struct traces *traces);
/* Of struct trace_load, in order of time. */
const GArray *traces_loads(const struct traces *traces);
/*
 * The set that a trace_sync of that process means by its slot in the arena. NULL if the recording lacks it.
 */
const struct set *traces_set(const struct traces *traces, uint32_t process, uint32_t slot);

/* The chunk lasts until the next call for that stream. NULL at the stream's end, and with an error. */
const struct trace_chunk *traces_next(struct traces *traces, uint32_t stream, GError **error);
