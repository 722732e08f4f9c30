/*
 * Adds what the BPF programs have counted for one process, its ticks and the hits of its probes, to the
 * recording.
 */
#pragma once

#include "collect/snapshot/process_rows.h"

/*
 * `counts` has the struct ebpf_count that are new since the last call, with their addresses resolved. Returns
 * how many of the ticks fell in a dormant body at a time when their thread should have been counting.
 */
uint64_t ebpf_copier_run(struct process_rows *rows, const struct arena_view *view, const GArray *counts);
