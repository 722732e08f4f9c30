/*
 * The traces of `record --trace`: what threads wrote (layout/trace.h), and what is needed to decode it.
 *
 * They come from a recording, or straight from the collector: see record_options.sink. A trace_sink takes
 * either. The bytes of a chunk are whatever the target wrote, so they are not to be trusted.
 */
#pragma once

#include "layout/trace.h"
#include "recording/reader.h"

/* So many zeros follow a chunk's `size` bytes: enough for any record or trace_sync that starts in them. */
#define TRACE_CHUNK_PADDING 256

/* A module that is loaded again has the same `index`, and another of these. */
struct trace_load {
    uint32_t process; /* a recording_process's `id` */
    uint32_t index;   /* in the process's arena, as in a place */
    /* With notes and code. From the collector it has no lines, it is freed when the recording ends, and its
     * `index` and `id` are not the recording's: match it by `identity`. */
    const struct module *module;
    uint64_t bias;
    uint64_t time; /* the time stamp counter before it ran there; 0 for the first load of an index */
};

struct trace_chunk {
    uint32_t stream; /* numbered from 0, with none left out */
    uint32_t process;
    uint64_t time; /* that of the trace_sync with which it starts */
    const uint8_t *bytes;
    uint32_t size; /* less the zeros at its end, some of which may belong to its last record */
};

/*
 * A load comes before any chunk that needs it, and loads of one index come in order of time. Chunks come in
 * order for each stream, and in about the order of their times across streams. Neither outlasts the call.
 * A failure ends the feeding.
 */
struct trace_sink {
    bool (*take_load)(void *data, const struct trace_load *load, GError **error);
    bool (*take_chunk)(void *data, const struct trace_chunk *chunk, GError **error);
    void *data;
};

/* One thread's chunks. Later threads that share its record (recording_thread.sharers) go on in it. */
struct trace_stream {
    const struct thread *thread;
    uint64_t chunks;
    uint64_t stored_bytes; /* compressed */
    uint64_t gaps;         /* each also shows as a TRACE_AFTER_LOSS, unless nothing follows it */
};

typedef struct traces Traces;

/*
 * Reads as far as the traces went when the rest of the recording was read. Fails if it was made without
 * --trace. One that went to a sink has streams and sets, but no chunks. No error here names the file.
 */
struct traces *traces_open(const struct recording *recording, GError **error);
void traces_close(struct traces *traces);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Traces, traces_close)

/* Of struct trace_stream, by their numbers. */
const GArray *traces_streams(const struct traces *traces);
/* Of struct trace_load, in order of time. */
const GArray *traces_loads(const struct traces *traces);
/* What a trace_sync's `set` stands for. NULL if the recording does not have it. */
const struct set *traces_set(const struct traces *traces, uint32_t process, uint32_t slot);

/* One lasts until the next call for that stream. NULL at the stream's end, and with an error. */
const struct trace_chunk *traces_next(struct traces *traces, uint32_t stream, GError **error);
/* All loads, and then all chunks in order of time. Not to be mixed with traces_next(). */
bool traces_feed(struct traces *traces, const struct trace_sink *sink, GError **error);
