/*
 * Clocks. The collector measures time in nanoseconds, and the runtime in cycles of the processor's counter. A
 * moment is one point in time by both, so two moments give the rate between them.
 */
#pragma once

#include "arch/processor.h"
#include "base/units.h"

#include <glib.h>
#include <stdint.h>
#include <time.h>

struct moment {
    uint64_t ns;
    uint64_t cycles;
};

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/*
 * The processor time of the calling thread. Budgets use it, since other load on the machine does not add to
 * it.
 */
static inline uint64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A value for control_request.heartbeat_expiry: one or two seconds ahead. */
static inline uint64_t heartbeat(void)
{
    return processor_cycles() + UINT64_C(5000000000);
}

/* The thread may be preempted between reading the two clocks, so this takes the quickest of three tries. */
static inline struct moment moment_now(void)
{
    struct moment best = {0};
    uint64_t best_width = UINT64_MAX;

    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = processor_cycles();
        uint64_t ns = now_ns();
        uint64_t width = processor_cycles() - before;

        if (width <= best_width) {
            best = (struct moment){.ns = ns, .cycles = before + width / 2};
            best_width = width;
        }
    }
    return best;
}

static inline uint64_t cycles_per_second(struct moment from, struct moment to)
{
    return (uint64_t)((double)(to.cycles - from.cycles) * NS_PER_SECOND / (double)MAX(to.ns - from.ns, 1));
}

static inline void sleep_ms(unsigned milliseconds)
{
    g_usleep(milliseconds * 1000UL);
}
