/*
 * The store is the thread that writes the recording. Writing may take seconds, for a slow disk or a large
 * module, and the main thread must not wait for that, since processes wait for its answers.
 *
 * So the two threads share almost nothing. The main thread copies what it knows into a *round*
 * (store_round.h) and submits that. The store does one round at a time (round_writer.h), and then publishes
 * its totals.
 *
 * All these functions are for the main thread.
 */
#pragma once

#include "collect/kernel/ebpf.h"
#include "collect/store/output_name.h"
#include "collect/store/piece_rate.h"
#include "collect/store/store_round.h"
#include "collect/trace/trace_queue.h"

/* `events` has the struct event for each event number from 1 up. `ebpf` and `trace_queue` may be NULL. */
struct store *store_new(struct output_name *output_name, const struct control_request *request,
                        const struct record_options *options, const GPtrArray *events, struct ebpf *ebpf,
                        struct trace_queue *trace_queue, struct loss_counts *loss_counts,
                        struct piece_rate piece_rate);
void store_free(struct store *store);

/* Waits for the round before, and starts this one. The store takes the round's arrays. */
void store_submit(struct store *store, const struct store_round *round);
bool store_is_busy(struct store *store);
void store_wait(struct store *store);

/* Gives the totals as of the last round that has ended. Fails once any round has failed. */
bool store_check(struct store *store, struct store_totals *totals, GError **error);
/* How many retired processes it still holds from rounds that have ended. */
unsigned store_count_waiting(struct store *store);
/* Call after the last round. Fails if a name given to --region was in no module. */
bool store_check_regions(struct store *store, GError **error);
