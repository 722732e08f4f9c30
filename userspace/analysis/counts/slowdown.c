#include "analysis/counts/slowdown.h"

#include <math.h>

/* These constants were fitted to the programs of `tools/bench sampling`. */
#define CYCLES_PER_INCREMENT 0.14
/*
 * An increment costs more when the work is spread over much code: fetching instructions is then the limit,
 * and a twin is larger than its original.
 */
#define MORE_PER_BUSY_COUNTER 0.002
#define MOST_PER_INCREMENT 0.7
/* An indirect call reaches the callee's twin by way of the dormant entry. */
#define CYCLES_PER_INDIRECT_CALL 0.75
/* The error of the model, as a share of its result. */
#define ERROR_SHARE 0.4
/*
 * One more instruction, or another address, can change how the processor predicts a loop's loads and
 * branches. For example, the twin of par2's main loop is 16% faster than the original.
 */
#define CHANCE_OF_ONE_LOOP 0.2

double slowdown_cycles(const struct twin_work *work)
{
    if (work->squared_increments <= 0)
        return 0;

    /* This many equally busy counters would have the same sum and the same sum of squares. */
    double busy_counters = work->increments * work->increments / work->squared_increments;
    double each = fmin(CYCLES_PER_INCREMENT + MORE_PER_BUSY_COUNTER * busy_counters, MOST_PER_INCREMENT);

    return each * work->increments + CYCLES_PER_INDIRECT_CALL * fmax(work->indirect_calls, 0);
}

/* An unrolled twin is as often faster than its original as slower, so it adds to the error only. */
double slowdown_error(const struct twin_work *work)
{
    return ERROR_SHARE * slowdown_cycles(work) + CYCLES_PER_INCREMENT * work->unrolled_rounds;
}

/* The chances of different loops are independent, so they cancel when the work is spread over many. */
double slowdown_chance(const struct twin_work *work)
{
    return work->increments > 0 ? CHANCE_OF_ONE_LOOP * sqrt(work->squared_increments) / work->increments : 0;
}
