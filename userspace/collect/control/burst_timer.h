/*
 * Switches the bursts of sampled mode on and off, and keeps the overhead within its budget.
 *
 * Time is cut into windows of random length, each with one burst at a random place. No workload can fall in
 * step with that, and each of its phases gets its share of bursts, which independent gaps would leave to
 * luck. It has a thread of its own, since the rest of the collector is busy exactly when the workload is.
 */
#pragma once

#include "collect/control/overhead.h"

/* `set_burst` gets the burst's number, or 0 at its end. */
struct burst_timer *burst_timer_new(double budget, void (*set_burst)(void *data, uint32_t burst), void *data);
/* Switches no more. A burst that is on stays on. */
void burst_timer_stop(struct burst_timer *timer);
void burst_timer_free(struct burst_timer *timer);

void burst_timer_adapt(struct burst_timer *timer, const struct usage *usage);
/* Of the time so far. */
double burst_timer_burst_share(struct burst_timer *timer);
