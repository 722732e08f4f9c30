/*
 * Keeps one process from taking over the main thread. Reading /proc for a process with a great many mappings
 * or threads can take a good part of a second, during which no other process is answered.
 *
 * Each slow read puts the process into debt by a multiple of its cost, and the passing of time pays that off.
 * While the debt is above a fixed credit, the caller skips or postpones such reads.
 */
#pragma once

#include "collect/system/moment.h"

#include <stdbool.h>

/* A read that is shorter than this holds nobody up, and is not charged. */
#define THROTTLE_FREE_TIME (5 * NS_PER_MS)
/*
 * Once the credit is used up, which takes about a second of slow reads, they get this fraction of the time.
 */
#define THROTTLE_SHARE 5
#define THROTTLE_CREDIT (THROTTLE_SHARE * NS_PER_SECOND)

struct throttle {
    uint64_t paid_at_ns; /* when the debt will be paid off */
};

static inline bool throttle_allows(const struct throttle *throttle)
{
    return throttle->paid_at_ns <= now_ns() + THROTTLE_CREDIT;
}

/* Call this before a read, and give the result to throttle_charge() after it. */
static inline uint64_t throttle_start(void)
{
    return thread_cpu_ns();
}

static inline void throttle_charge(struct throttle *throttle, uint64_t start)
{
    uint64_t cost_ns = throttle_start() - start;
    uint64_t now = now_ns();

    if (cost_ns > THROTTLE_FREE_TIME)
        throttle->paid_at_ns = MAX(throttle->paid_at_ns, now) + THROTTLE_SHARE * cost_ns;
}
