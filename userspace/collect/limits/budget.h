/*
 * What one process may cost the store. Every size in an arena is the process's own claim, and a few pages can
 * be made to look like terabytes. So the limits go by the memory that the arena really takes, which the
 * process pays for itself.
 *
 * Processes take turns. One whose counters take longer to read than a turn is read on in the next round, so
 * the others' snapshots do not wait for it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each has limits of its own, so that the other two cannot cost a process its counts. */
enum budget_purpose {
    BUDGET_COUNTS,
    BUDGET_INTERVALS,
    BUDGET_TARGETS,
    BUDGET_PURPOSES
};

/* All zeros at first. Times are the processor time of the store's thread, which a busy machine does not
 * stretch. */
struct process_budget {
    uint64_t arena_bytes; /* the most so far */
    uint64_t turn_start_ns;
    uint64_t turn_ns;
    enum budget_purpose purpose;
    uint64_t purpose_start_ns;
    uint64_t leaving_ns[BUDGET_PURPOSES]; /* in the earlier turns since the process left */
    bool is_leaving;
    uint64_t written_bytes; /* to the current file */
    uint64_t symbols_ns;    /* see worker_time_used() */
    uint64_t symbols_bytes;
};

/* `turn_ns`: how long it should last. */
void budget_begin_turn(struct process_budget *budget, enum budget_purpose purpose, int arena,
                       uint64_t turn_ns);
void budget_change_purpose(struct process_budget *budget, enum budget_purpose purpose);
/* `written_bytes`: by how much the recording grew. Returns how long the turn took. */
uint64_t budget_end_turn(struct process_budget *budget, uint64_t written_bytes);
/* Whether to stop at the next place from which a later turn can go on. */
bool budget_turn_is_over(const struct process_budget *budget);

/* The limit that has been passed, or NULL. `memory` is what the collector keeps for the present purpose. */
const char *budget_check(const struct process_budget *budget, uint64_t memory);

bool budget_allows_symbols(const struct process_budget *budget);
void budget_charge_symbols(struct process_budget *budget, uint64_t time_ns, uint64_t bytes);
