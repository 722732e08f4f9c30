/*
 * Starts and ends the bursts of sampled mode, so that they take the share of the time that overhead.h allows.
 *
 * Time is cut into windows of random length, each with one burst at a random place in it. No workload can
 * fall in step with that. And each phase of the workload gets its share of bursts, which independent random
 * gaps would leave to luck. The timer has its own thread, since the main thread is busy exactly when the
 * workload is.
 */
#pragma once

#include "collect/control/overhead.h"

/*
 * `set_burst` is called on the timer's thread with each burst's number as it starts, and with 0 as it ends.
 */
struct burst_timer *burst_timer_new(double budget, void (*set_burst)(void *data, uint32_t burst), void *data);
/* Once this returns, `set_burst` is not called again. A burst that is on stays on. */
void burst_timer_stop(struct burst_timer *timer);
void burst_timer_free(struct burst_timer *timer);

/* Sets the share that is aimed at, from what the processes have done so far. */
void burst_timer_adapt(struct burst_timer *timer, const struct usage *usage);
/* The share of the time so far that bursts have really taken. */
double burst_timer_burst_share(struct burst_timer *timer);
