/*
 * Where the three threads that handle --trace meet. The main thread says which processes there are, the ring
 * reader (ring_reader.h) adds their frames, and the store takes those in batches.
 *
 * One lock guards the queue. Nobody holds it while compressing, writing or calling a sink, so a slow disk
 * cannot keep the main thread from answering a process.
 *
 * The queue is bounded. While the store is behind, the ring reader leaves chunks in their rings: a launched
 * process then waits, and an attached one leaves a gap in its trace.
 */
#pragma once

#include "collect/trace/trace_batch.h"

struct trace_queue *trace_queue_new(const struct record_options *options);
/* Free the store and the ring reader first. */
void trace_queue_free(struct trace_queue *queue);

/* ---- For the main thread ---- */

/*
 * Notes the process's arena and modules. Call it before each answer to the process, and before it is retired.
 */
void trace_queue_follow(struct trace_queue *queue, const struct process_state *process);
/*
 * The process's threads have stopped writing, so its last chunks can be read without waiting for the store.
 */
void trace_queue_note_end(struct trace_queue *queue, uint32_t process);
/*
 * A launched command is about to go on unrecorded. Its threads then stop waiting for room, which is not a
 * gap.
 */
void trace_queue_note_leaving(struct trace_queue *queue);
/* Whether so much is queued that a round should start now. */
bool trace_queue_has_backlog(struct trace_queue *queue);
/* Whether the queue takes no more because of --max-size. */
bool trace_queue_is_full(struct trace_queue *queue);
/* Fails if the sink has failed. */
bool trace_queue_check(struct trace_queue *queue, GError **error);

/* ---- For the store ---- */

/*
 * Takes the frames that are compressed by now. The batch is empty while the process has loaded a module that
 * the store does not know yet: one whose module_file.number is above `file_count`.
 */
struct trace_batch trace_queue_take(struct trace_queue *queue, uint32_t process, uint32_t file_count);
/*
 * Waits for all the rest of a retired process's trace, and takes it. Its arena may be closed only after this.
 */
struct trace_batch trace_queue_take_last(struct trace_queue *queue, uint32_t process);

/* ---- For the ring reader ---- */

struct process_to_read {
    uint32_t process;
    int arena;
    /* Its threads have stopped writing, so call trace_queue_finish_process() after this pass. */
    bool is_last_pass;
};

struct compressor *trace_queue_compressor(const struct trace_queue *queue);
/*
 * Sleeps for `pause_us`, or until a process ends, and returns the struct process_to_read for the next pass.
 * Returns NULL once trace_queue_close() has been called, which any thread may do.
 */
GArray *trace_queue_await_pass(struct trace_queue *queue, int64_t pause_us);
void trace_queue_close(struct trace_queue *queue);

/* Whether to read another chunk of the process now. */
bool trace_queue_has_room(struct trace_queue *queue, uint32_t process);
/* Whether the recording is ending, so that a new gap only marks the end of a trace. */
bool trace_queue_is_ending(struct trace_queue *queue);
/* Adds or replaces a stream. A process's streams have the indexes from 0 up. */
void trace_queue_put_stream(struct trace_queue *queue, uint32_t process, uint32_t index,
                            struct batched_stream stream);
/* Takes the frame and submits it to the compressor, which may have to wait. */
void trace_queue_add_frame(struct trace_queue *queue, uint32_t process, struct compressor_frame *frame);
void trace_queue_finish_process(struct trace_queue *queue, uint32_t process);

/* Takes the struct batched_load that the sink has not had yet. There are none once the queue has stopped. */
GArray *trace_queue_take_loads_for_sink(struct trace_queue *queue);
/* Takes the sink's error, and stops the queue. */
void trace_queue_fail(struct trace_queue *queue, GError *failure);
