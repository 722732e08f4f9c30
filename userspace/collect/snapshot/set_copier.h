/*
 * Copies the statistics and the counters of one process's sets to the recording. It keeps a digest of what it
 * last wrote of each, and writes only what has changed since.
 */
#pragma once

#include "collect/limits/store_budget.h"
#include "collect/snapshot/baseline.h"
#include "collect/snapshot/process_rows.h"

/* The arguments must outlast the copier. `baseline` is NULL without rotation. */
struct set_copier *set_copier_new(struct process_rows *rows, struct process_budget *budget,
                                  struct baseline *baseline);
void set_copier_free(struct set_copier *copier);

/* Makes the next snapshot write even the counters that have not changed. */
void set_copier_forget_counters(struct set_copier *copier);
/* Starts a new snapshot, from the first set. */
void set_copier_rewind(struct set_copier *copier);
/*
 * Copies the sets that this snapshot still lacks. Returns false if it stopped early: because the time slice
 * was over, or because the process passed a limit, which the budget's `counts_limit` then names.
 */
bool set_copier_run(struct set_copier *copier, const struct arena_view *view);

/* Whether this snapshot has so far found a change in any counter; and in any counter or statistic. */
bool set_copier_saw_counting(const struct set_copier *copier);
bool set_copier_saw_change(const struct set_copier *copier);
