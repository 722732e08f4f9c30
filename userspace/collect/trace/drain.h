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

struct drain *drain_new(const struct record_options *options, uint32_t session,
                        struct loss_counts *loss_counts);
void drain_free(struct drain *drain);

/* For the main thread, before each answer to a process and before it departs. It never waits long. */
void drain_follow(struct drain *drain, const struct process_state *process);
/* The process has ended, so its last chunks need not wait for the store. */
void drain_note_end(struct drain *drain, uint32_t process);
/* A launched command is about to go on unrecorded, so a thread that is waiting for room gives up. */
void drain_note_leaving(struct drain *drain);
/* Whether so much is kept that the store should take it now. */
bool drain_has_backlog(struct drain *drain);
/* Whether it takes no more, because of the size cap. */
bool drain_is_full(struct drain *drain);
/* False if the sink has failed. */
bool drain_check(struct drain *drain, GError **error);

/* For the store. It is empty while the process has a module whose number is above `file_count`. */
struct trace_batch drain_trace_batch(struct drain *drain, uint32_t process, uint32_t file_count);
/* For a departure whose threads have stopped writing. After this its arena may be closed. */
struct trace_batch drain_last_trace_batch(struct drain *drain, uint32_t process);
void trace_batch_clear(struct trace_batch *trace_batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TraceBatch, trace_batch_clear)
/* After a snapshot that was taken after the haul, and so has its threads and sets. */
void trace_batch_store(const struct trace_batch *trace_batch, struct ledger *ledger,
                       const struct history *history);
