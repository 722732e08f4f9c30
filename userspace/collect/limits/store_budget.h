/*
 * Limits what one process may cost the store in time, memory and disk space.
 *
 * Every size in an arena is only the process's own claim, and a few pages can be made to look like terabytes.
 * So the limits grow with the memory that the arena really takes, which is charged to the process itself.
 *
 * The store reads each process in a *time slice*. A process that needs longer is continued in the next round,
 * so the others' snapshots do not wait for it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Roughly what an entry of a GHashTable takes, with the table's spare room. */
#define BUDGET_HASH_ENTRY_BYTES UINT64_C(48)

/* Each purpose has its own limits, so that costly intervals or targets do not lose a process its counts. */
enum budget_purpose {
    BUDGET_COUNTS,
    BUDGET_INTERVALS,
    BUDGET_TARGETS,
    BUDGET_PURPOSES
};

/* Starts as all zeros. Times are the processor time of the store's thread. */
struct process_budget {
    uint64_t arena_bytes; /* the most memory that the arena has taken */
    uint64_t slice_start_ns;
    uint64_t slice_ns;
    enum budget_purpose purpose;
    uint64_t purpose_start_ns;
    uint64_t retired_ns[BUDGET_PURPOSES]; /* the time used since the process was retired */
    bool is_retired;
    const char *counts_limit; /* the limit that the counts have passed, which ends their reading; or NULL */
    uint64_t written_bytes;   /* to the current file */
    uint64_t symbols_ns;      /* spent on the symbols of its files; see worker_time_used() */
    uint64_t symbols_bytes;
};

/* `slice_ns` is how long the slice should last. */
void budget_begin_slice(struct process_budget *budget, enum budget_purpose purpose, int arena,
                        uint64_t slice_ns);
void budget_change_purpose(struct process_budget *budget, enum budget_purpose purpose);
/* `written_bytes` is how much the recording grew during the slice. Returns how long the slice took. */
uint64_t budget_end_slice(struct process_budget *budget, uint64_t written_bytes);
/* Whether to stop at the next point from which a later slice can go on. */
bool budget_slice_is_over(const struct process_budget *budget);

/*
 * Describes the limit that has been passed, or returns NULL. `memory` is how many bytes the collector keeps
 * about the process for the present purpose.
 */
const char *budget_check(const struct process_budget *budget, uint64_t memory);

/* Reading the symbols of the files that a process's ticks and jumps hit has a budget of its own. */
bool budget_allows_symbols(const struct process_budget *budget);
void budget_charge_symbols(struct process_budget *budget, uint64_t time_ns, uint64_t bytes);
