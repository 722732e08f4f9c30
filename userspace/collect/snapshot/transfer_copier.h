/*
 * For --cti: copies to the recording how often each indirect jump, call and return of one process went to
 * each target. Each thread counts those *pairs* of a site and a target in a table in the arena
 * (layout/transfers.h), by their addresses in the process. The copier turns the addresses into places in
 * files.
 */
#pragma once

#include "collect/limits/store_budget.h"
#include "collect/snapshot/process_rows.h"

/* The arguments must outlast the copier. */
struct transfer_copier *transfer_copier_new(struct process_rows *rows, struct process_budget *budget);
void transfer_copier_free(struct transfer_copier *copier);
/* Call when a rotation has opened the next file. */
void transfer_copier_begin_file(struct transfer_copier *copier);

/* Starts a new snapshot, from the first thread. */
void transfer_copier_rewind(struct transfer_copier *copier);
/* Copies the tables that this snapshot still lacks. Returns false if the time slice was over first. */
bool transfer_copier_run(struct transfer_copier *copier, const struct arena_view *view);
