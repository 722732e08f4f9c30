/*
 * A model of how much longer code takes in its twin than in its dormant body.
 *
 * An estimate by time assumes that the uncounted time did as much work per cycle as the bursts. But bursts
 * run the twins, which are slower, so the estimate has to be raised. Without a PMU the difference cannot be
 * measured, because the dormant body counts nothing. docs/sampling.md says how well the model does.
 */
#pragma once

/* What the twins did in some bursts, as sums_measure() finds it. */
struct twin_work {
    double retired;    /* instructions of the program, as a processor counts them */
    double increments; /* of counters */
    /* The sum of each counter's square, which shows how concentrated the work is. */
    double squared_increments;
    double indirect_calls;
    double unrolled_rounds; /* rounds of unrolled loops, which are not among the increments */
};

/* Returns the cycles of the time stamp counter that the dormant body would not have needed. */
double slowdown_cycles(const struct twin_work *work);
/* Returns the error of slowdown_cycles(), in cycles. */
double slowdown_error(const struct twin_work *work);
/*
 * Returns how much faster or slower the twins may be for reasons outside the model, as a share of their time.
 */
double slowdown_chance(const struct twin_work *work);
