/*
 * One thread looks after all processes, and a look at one with a great many mappings or threads can take a
 * good part of a second. A process that keeps causing such looks gets only a share of the thread's time.
 */
#pragma once

#include "collect/system/moment.h"

#include <stdbool.h>

/* A look that is shorter than this holds nobody up, and costs nothing. */
#define THROTTLE_FREE_TIME (5 * NS_PER_MS)
/* After about a second of longer ones, they get one part in so many. */
#define THROTTLE_SHARE 5
#define THROTTLE_CREDIT (THROTTLE_SHARE * NS_PER_SECOND)

struct throttle {
    uint64_t paid_at_ns;
};

static inline bool throttle_allows(const struct throttle *throttle)
{
    return throttle->paid_at_ns <= now_ns() + THROTTLE_CREDIT;
}

/* Call before a look, and give the result to throttle_charge() after it. */
static inline uint64_t throttle_start(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline void throttle_charge(struct throttle *throttle, uint64_t start)
{
    uint64_t cost_ns = throttle_start() - start;
    uint64_t now = now_ns();

    if (cost_ns > THROTTLE_FREE_TIME)
        throttle->paid_at_ns = MAX(throttle->paid_at_ns, now) + THROTTLE_SHARE * cost_ns;
}
