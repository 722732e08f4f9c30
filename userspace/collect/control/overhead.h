/*
 * The cost model of sampled mode, which is to slow a process by no more than a budget.
 *
 * The overhead cannot be measured, since there is no plain run to compare with. It is estimated from how
 * often each costly thing happened. Markers, probes and ticks cost what they cost, and the bursts get what is
 * left of the budget. Budgets and overheads are fractions of the recorded processes' CPU time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The part of the budget that is set aside for writing the gates, at the start and the end of each burst. */
#define BUDGET_FOR_GATE_WRITES 0.1

/* What the recorded processes have done so far. */
struct usage {
    uint64_t cpu_ns;
    uint64_t entries;     /* into regions */
    uint64_t probes;      /* entries that passed the uprobes */
    uint64_t interrupts;  /* ticks of the clock and of the PMU */
    uint64_t occurrences; /* of sampled software events, such as page faults */
    bool has_twins;       /* if not, bursts cost nothing */
};

/* The estimated overhead without bursts, and with bursts that took `burst_share` of the time. */
double usage_fixed_overhead(const struct usage *usage);
double usage_overhead(const struct usage *usage, double burst_share);

/* The clock's rate: `usual_hz`, or less for a small budget. It is odd, so as not to match periodic work. */
uint32_t budget_tick_hz(double budget, uint32_t usual_hz);
/* The share of the time that bursts may take. It is never 0. */
double budget_burst_share(double budget, const struct usage *usage);
