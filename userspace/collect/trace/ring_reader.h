/*
 * The thread that empties the rings in which threads leave their traces. A ring can fill in a millisecond,
 * and its thread then waits or leaves a gap, so this cannot be left to the store's rounds.
 *
 * It works in passes. Each pass finds the finished chunks in all rings of all processes, and reads them in
 * order of time. With a sink it hands them over in that order. Otherwise it gathers each thread's chunks into
 * frames, which it adds to the trace queue.
 */
#pragma once

#include "collect/trace/trace_queue.h"

/* Starts the thread. `sink` may be NULL. `session` is that of the control_request. */
struct ring_reader *ring_reader_new(struct trace_queue *queue, const struct trace_sink *sink,
                                    uint32_t session, struct loss_counts *loss_counts);
/* Closes the queue, and waits for the thread. Free the store first, which may still need it. */
void ring_reader_free(struct ring_reader *reader);
