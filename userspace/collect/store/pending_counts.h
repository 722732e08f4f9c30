/*
 * Holds the counts of ticks and probes (struct ebpf_count) between the BPF maps and the snapshots. The maps
 * are emptied for all processes at once, but each process has its own snapshot, and that may come only in a
 * later round.
 */
#pragma once

#include "collect/kernel/ebpf.h"

/* With a NULL `ebpf` there are never any counts. */
struct pending_counts *pending_counts_new(struct ebpf *ebpf);
void pending_counts_free(struct pending_counts *pending);

/*
 * Empties the maps, and sorts their counts and the deferred ones by process. A count is deferred again if its
 * process or its module has a higher number than the round knows of. What the last round neither took nor
 * deferred is dropped.
 */
void pending_counts_fetch(struct pending_counts *pending, uint32_t process_count, uint32_t file_count);
/* Returns the process's counts, which the caller then owns, or NULL. */
GArray *pending_counts_take(struct pending_counts *pending, uint32_t process);

/* These keep counts for the next fetch: the given ones, or the untaken ones of some struct process_state. */
void pending_counts_defer(struct pending_counts *pending, const struct ebpf_count *counts, unsigned length);
void pending_counts_defer_processes(struct pending_counts *pending, const GArray *processes);
