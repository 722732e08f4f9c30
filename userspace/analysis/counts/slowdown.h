/*
 * How much longer code takes in its twin. Without a PMU that cannot be measured, since the dormant body
 * counts nothing, so it is modelled. docs/sampling.md says how well.
 */
#pragma once

/* What the twins did in some stretch of time. */
struct twin_work {
    double retired;
    double increments;
    double squared_increments; /* summed over the counters */
    double indirect_calls;
    double unrolled_rounds; /* not among the increments */
};

/* The cycles of the time stamp counter that the dormant body would not have needed. */
double slowdown_cycles(const struct twin_work *work);
/* How far that may be out. */
double slowdown_error(const struct twin_work *work);
/* How far a twin may be faster or slower for reasons that no model has, as a share of the time. */
double slowdown_chance(const struct twin_work *work);
