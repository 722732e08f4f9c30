/*
 * How often the store cuts pieces (collect/snapshot/piece_builder.h). Timed cuts should come about as often
 * as intervals end, but each reads every counter, so they are held to a share of one processor. Rings are
 * cheap to empty, and must be emptied often whatever timed cuts cost.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct piece_rate {
    uint64_t interval;  /* in instructions; 0 if no pieces are cut */
    bool was_asked_for; /* with --interval, which allows the cuts to cost more */
    uint64_t next_timed_cut_ns;
    uint64_t spacing_ns; /* between the rounds that cut */
};

/* Of one round's cuts of all processes. */
struct cut_outcome {
    bool was_timed;
    bool has_rings;
    uint64_t cost_ns; /* processor time */
};

struct piece_rate piece_rate_start(uint64_t interval, bool was_asked_for);
/*
 * Whether a round at this time should make timed cuts. Rounds are not punctual, so half a spacing early will
 * do.
 */
bool piece_rate_is_due(const struct piece_rate *rate, uint64_t time_ns);
/* Call after each round that cut, with the age of the current file and the present time. */
void piece_rate_adapt(struct piece_rate *rate, struct cut_outcome outcome, uint64_t file_age_ns,
                      uint64_t time_ns);
/* The shortest spacing at which cuts of this cost keep to their share of a processor. */
uint64_t piece_rate_affordable_spacing(const struct piece_rate *rate, uint64_t cost_ns);
