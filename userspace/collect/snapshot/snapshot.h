/*
 * Copies what one process has counted from its arena to the recording.
 *
 * The process is never stopped for this, so a snapshot is not of one instant. Nor are its counters ever
 * reset, which would race with its threads. Instead each snapshot holds running totals and replaces the one
 * before. The last is taken once the counters have stopped changing, and so is exact.
 *
 * A large arena may take longer to read than its process's time slice (collect/limits/store_budget.h). The
 * snapshot is then *partial*, and the next call goes on where it stopped.
 *
 * Each snapshot reads the arena's tables (arena_view.h), and hands them to one copier for each kind of data:
 * set_copier.h, transfer_copier.h and ebpf_copier.h. Pieces are cut more often, by piece_builder.h.
 */
#pragma once

#include "collect/limits/store_budget.h"
#include "collect/snapshot/piece_builder.h"
#include "collect/snapshot/process_rows.h"

/*
 * What is kept about one process from snapshot to snapshot. `rotates`: the recording may have several files.
 */
struct snapshot_state *snapshot_state_new(bool rotates);
void snapshot_state_free(struct snapshot_state *state);
struct process_budget *snapshot_budget(struct snapshot_state *state);
const struct process_rows *snapshot_rows(const struct snapshot_state *state);

/* Call these two within a time slice. `counts` is as for ebpf_copier_run(), or NULL. */
void snapshot_take(struct snapshot_state *state, struct snapshot_output *output,
                   const struct process_state *process, const GArray *counts);
/* See piece_builder_cut(). Returns piece_builder_has_rings(). */
bool snapshot_cut_pieces(struct snapshot_state *state, struct snapshot_output *output,
                         const struct process_state *process, enum piece_cut cut);
/* For a translated process, within a time slice, after its last snapshot in the current file. */
void snapshot_write_kept_pieces(struct snapshot_state *state, struct snapshot_output *output,
                                const struct process_state *process);

/*
 * Call once nothing more will be learnt about the process. A partial snapshot is then begun again, since its
 * first part is out of date. Returns false if this was called before.
 */
bool snapshot_note_retired(struct snapshot_state *state);

bool snapshot_is_partial(const struct snapshot_state *state);
/* For a retired process: true until a whole snapshot has found the same as the one before it. */
bool snapshot_may_be_stale(const struct snapshot_state *state);
/* Whether the process has taken up the request, or has counted anything. */
bool snapshot_was_armed(const struct snapshot_state *state);

/* Adds a loss if the latest snapshot found the arena damaged. Call it once for each file. */
void snapshot_report_damage(const struct snapshot_state *state, struct snapshot_output *output);
/* At a rotation: call the first before the file is finished, and the second once the next file is open. */
void snapshot_end_file(const struct snapshot_state *state, struct snapshot_output *output, uint32_t process);
void snapshot_begin_file(struct snapshot_state *state);
