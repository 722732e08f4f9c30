/*
 * What the store keeps about each process, and the time slices in which it reads their arenas. Each slice is
 * charged to the process's budget (collect/limits/store_budget.h).
 */
#pragma once

#include "collect/snapshot/snapshot.h"
#include "collect/store/piece_rate.h"
#include "collect/store/store_round.h"

/* `output` and `piece_rate` must outlast the result. `rotates`: the recording may have several files. */
struct stored_processes *stored_processes_new(struct snapshot_output *output,
                                              const struct piece_rate *piece_rate, bool rotates);
void stored_processes_free(struct stored_processes *stored);

/* Adds the round's processes that are new, and divides the round's time among all of them. */
void stored_processes_begin_round(struct stored_processes *stored, const struct store_round *round);
void stored_processes_remove(struct stored_processes *stored, uint32_t process);
/* Call when a rotation has opened the next file. */
void stored_processes_begin_file(struct stored_processes *stored);

struct snapshot_state *stored_processes_snapshots(const struct stored_processes *stored, uint32_t process);
uint32_t stored_processes_highest_id(const struct stored_processes *stored);

/*
 * These two are snapshot_cut_pieces() and snapshot_take(), each in a time slice. The first adds to `outcome`.
 */
void stored_processes_cut(struct stored_processes *stored, const struct process_state *process,
                          enum piece_cut cut, struct cut_outcome *outcome);
void stored_processes_take_snapshot(struct stored_processes *stored, const struct process_state *process,
                                    const GArray *counts);

/*
 * `retired` is an array of struct process_state. Those that were not known to be retired get their last cut.
 */
void stored_processes_note_retired(struct stored_processes *stored, const GArray *retired);
/*
 * A retired process that runs on may count a little more, since each thread leaves its twin only at its next
 * check. This repeats the snapshots of such processes until their counters stand still, and adds a loss if
 * they do not.
 */
void stored_processes_settle(struct stored_processes *stored, const GArray *retired);
/* See snapshot_write_kept_pieces(). */
void stored_processes_write_kept_pieces(struct stored_processes *stored, const struct process_state *process);
