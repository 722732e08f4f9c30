/* What drain.c, which runs the thread, shares with trace_batches.c, through which the other threads reach it.
 */
#pragma once

#include "collect/trace/sink_modules.h"
#include "collect/trace/trace_queue.h"

/* A process. The lock guards all but the last two fields, which are the drain's own. */
struct traced_process {
    uint32_t process;
    int arena;
    bool is_ending; /* its threads have stopped writing */
    bool has_ended;
    GArray *controls;               /* the uint64_t arena_module.control that each module last had */
    struct trace_batch trace_batch; /* its frames may not be packed yet */

    GPtrArray *rings;
    GPtrArray *streams; /* struct stream or NULL, likewise by thread index */
};

struct trace_queue {
    const struct trace_sink *sink;
    uint32_t session;
    uint64_t budget; /* of compressed bytes */
    uint64_t batch;  /* how many of them are worth a commit */
    struct loss_counts *loss_counts;
    struct compressor *compressor;
    GThread *thread;

    GMutex lock;
    GCond news;
    GCond ended;
    GHashTable *traced_processes; /* by process */
    GArray *unsent;               /* the struct batched_load that the sink has yet to get */
    uint64_t batched;             /* compressed bytes */
    bool is_leaving;
    bool is_closing;
    bool has_stopped;
    GError *failure;

    /* The drain's own. */
    struct sink_modules *modules;
    uint32_t stream_count;
    uint64_t open_bytes; /* in frames that are being filled */
    uint8_t chunk[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING];
};

#define TRACE_QUEUE_LOCKED(trace_queue)                                                                      \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(trace_queue)->lock)

struct trace_batch trace_batch_start(uint32_t process);
struct traced_process *traced_process_new(uint32_t process);
void traced_process_free(void *data);
