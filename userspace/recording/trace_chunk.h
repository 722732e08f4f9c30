/*
 * The parts of a trace, whether they come from a recording (recording/traces.h) or straight from the
 * collector. The bytes of a chunk (layout/trace.h) are whatever the recorded process wrote, so they are not
 * to be trusted.
 */
#pragma once

#include "layout/trace.h"
#include "recording/recording.h"

/*
 * This many zero bytes follow a chunk's `size` bytes, so that a decoder can read any record or trace_sync
 * that starts inside the chunk without checking for the end.
 */
#define TRACE_CHUNK_PADDING 256

/*
 * One loading of a module into a process. If the module is loaded again, it has another with the same
 * `index`.
 */
struct trace_load {
    uint32_t process; /* a recording_process's `id` */
    uint32_t index;   /* in the process's arena; a trace names the module by this */
    /*
     * It has notes and code. If it comes straight from the collector it has no lines, it is freed when the
     * recording ends, and its `index` and `id` are not the recording's, so match it by `identity`.
     */
    const struct module *module;
    uint64_t bias; /* the address in the process less the address in the file */
    uint64_t time; /* cycles, before it first ran at this bias; 0 for the first load of an index */
};

struct trace_chunk {
    uint32_t stream; /* numbered from 0, with none left out */
    uint32_t process;
    uint64_t time; /* that of the trace_sync with which it starts */
    const uint8_t *bytes;
    uint32_t size; /* without the zeros at its end, even those that belong to its last record */
};

/*
 * Takes a trace from the collector as it is made, in place of a file. A load comes before any chunk that
 * needs it, and the loads of one index come in order of time. Chunks come in order within each stream, and
 * roughly in order of time across streams. Neither a load nor a chunk outlasts the call. After a failure
 * nothing more comes.
 */
struct trace_sink {
    bool (*take_load)(void *data, const struct trace_load *load, GError **error);
    bool (*take_chunk)(void *data, const struct trace_chunk *chunk, GError **error);
    void *data;
};
