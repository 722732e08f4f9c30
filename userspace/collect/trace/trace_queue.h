/*
 * Empties the threads' rings of traces, on a thread of its own, since a launched process waits for that and
 * an attached one leaves gaps. The chunks go to a sink, or are compressed and kept until the store takes
 * them.
 */
#pragma once

#include "collect/options/record_options.h"
#include "collect/snapshot/snapshot.h"
#include "collect/trace/compressor.h"

struct batched_load {
    const struct module_file *file;
    struct recording_load record; /* less its `module` */
};

struct batched_stream {
    uint32_t id;
    uint32_t owner; /* the index of its thread in the arena, plus 1 */
    uint64_t gaps;
};

/* What a process has brought since the last one. */
typedef struct trace_batch {
    uint32_t process;
    GArray *loads;
    GArray *streams; /* all that it has */
    GPtrArray *frames;
} TraceBatch;

struct trace_queue *trace_queue_new(const struct record_options *options, uint32_t session,
                                    struct loss_counts *loss_counts);
void trace_queue_free(struct trace_queue *trace_queue);

/* For the main thread, before each answer to a process and before it departs. It never waits long. */
void trace_queue_follow(struct trace_queue *trace_queue, const struct process_state *process);
/* The process has ended, so its last chunks need not wait for the store. */
void trace_queue_note_end(struct trace_queue *trace_queue, uint32_t process);
/* A launched command is about to go on unrecorded, so a thread that is waiting for room gives up. */
void trace_queue_note_leaving(struct trace_queue *trace_queue);
/* Whether so much is kept that the store should take it now. */
bool trace_queue_has_backlog(struct trace_queue *trace_queue);
/* Whether it takes no more, because of the size cap. */
bool trace_queue_is_full(struct trace_queue *trace_queue);
/* False if the sink has failed. */
bool trace_queue_check(struct trace_queue *trace_queue, GError **error);

/* For the store. It is empty while the process has a module whose number is above `file_count`. */
struct trace_batch trace_queue_take(struct trace_queue *trace_queue, uint32_t process, uint32_t file_count);
/* For a departure whose threads have stopped writing. After this its arena may be closed. */
struct trace_batch trace_queue_take_last(struct trace_queue *trace_queue, uint32_t process);
void trace_batch_clear(struct trace_batch *trace_batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TraceBatch, trace_batch_clear)
/* After a snapshot that was taken after the haul, and so has its threads and sets. */
void trace_batch_store(const struct trace_batch *trace_batch, struct ledger *ledger,
                       const struct history *history);
