#include "analysis/counts/slowdown.h"

#include <math.h>

/* Fitted to the programs of `tools/bench sampling`. */
#define CYCLES_PER_INCREMENT 0.14
/* Where the work is spread over much code, fetching that is the limit, and a twin is the larger. */
#define MORE_PER_BUSY_COUNTER 0.002
#define MOST_PER_INCREMENT 0.7
/* It reaches the callee's twin by way of the dormant entry. */
#define CYCLES_PER_INDIRECT_CALL 0.75
#define DOUBTFUL_SHARE 0.4
/* One more instruction, or another address, can change how the processor predicts a loop's loads and
 * branches. The twin of par2's main loop is 16% faster than the original. */
#define CHANCE_OF_ONE_LOOP 0.2

double slowdown_cycles(const struct twin_work *work)
{
    if (work->squared_increments <= 0)
        return 0;

    /* As many counters, all equally busy, would be as spread out. */
    double busy_counters = work->increments * work->increments / work->squared_increments;
    double each = fmin(CYCLES_PER_INCREMENT + MORE_PER_BUSY_COUNTER * busy_counters, MOST_PER_INCREMENT);

    return each * work->increments + CYCLES_PER_INDIRECT_CALL * fmax(work->indirect_calls, 0);
}

/* An unrolled loop is as often faster than its original as slower. */
double slowdown_error(const struct twin_work *work)
{
    return DOUBTFUL_SHARE * slowdown_cycles(work) + CYCLES_PER_INCREMENT * work->unrolled_rounds;
}

/* The chances of different loops are independent, so they cancel when the work is spread over many. */
double slowdown_chance(const struct twin_work *work)
{
    return work->increments > 0 ? CHANCE_OF_ONE_LOOP * sqrt(work->squared_increments) / work->increments : 0;
}
