/*
 * What the store's thread does with a round. In order, it:
 *
 * 1. creates the file, once there is something to record (current_file.h);
 * 2. stores the modules that workers have read by now (stored_modules.h);
 * 3. gives each process a time slice to cut pieces, and one for a snapshot (stored_processes.h);
 * 4. commits, or ends the file and begins the next.
 *
 * No process may hold up the others. So one with a module that is still being read is skipped, and a snapshot
 * stops at the end of its time slice. If such a process is retired, it is kept *waiting* for a later round.
 */
#pragma once

#include "collect/kernel/ebpf.h"
#include "collect/store/output_name.h"
#include "collect/store/piece_rate.h"
#include "collect/store/store_round.h"
#include "collect/trace/trace_queue.h"

/* The arguments are as for store_new(). */
struct round_writer *round_writer_new(struct output_name *output_name, const struct control_request *request,
                                      const struct record_options *options, const GPtrArray *events,
                                      struct ebpf *ebpf, struct trace_queue *trace_queue,
                                      struct loss_counts *loss_counts, struct piece_rate piece_rate);
void round_writer_free(struct round_writer *writer);

/*
 * Empties the round's array of retired processes. Only the first failure is reported: later rounds write
 * nothing, but still release those processes.
 */
void round_writer_run(struct round_writer *writer, const struct store_round *round, GError **error);
struct store_totals round_writer_totals(const struct round_writer *writer);
bool round_writer_check_regions(const struct round_writer *writer, GError **error);
