/*
 * Switches the bursts of sampled mode on and off, and keeps the overhead within its budget.
 *
 * Time is cut into windows of random length, each with one burst at a random place. No workload can fall in
 * step with that, and each of its phases gets its share of bursts, which independent gaps would leave to
 * luck. It has a thread of its own, since the rest of the collector is busy exactly when the workload is.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the recorded processes have done so far. */
struct usage {
    uint64_t cpu_ns;
    uint64_t entries;
    uint64_t probes;      /* entries that passed the uprobes */
    uint64_t interrupts;  /* ticks of the clock and of the PMU */
    uint64_t occurrences; /* of software events */
    bool has_twins;
};

/* Budgets and overheads are fractions of the processes' CPU time. */
uint32_t budget_tick_hz(double budget, uint32_t usual_hz);
/* What there would be with no bursts at all. */
double usage_fixed_overhead(const struct usage *usage);
double usage_overhead(const struct usage *usage, double burst_share);

/* `switch_burst` gets the burst's number, or 0 at its end. */
struct burst_timer *burst_timer_new(double budget, void (*switch_burst)(void *data, uint32_t burst),
                                    void *data);
/* Switches no more. A burst that is on stays on. */
void burst_timer_stop(struct burst_timer *burst_timer);
void burst_timer_free(struct burst_timer *burst_timer);

void burst_timer_adapt(struct burst_timer *burst_timer, const struct usage *usage);
/* Of the time so far. */
double burst_timer_burst_share(struct burst_timer *burst_timer);
