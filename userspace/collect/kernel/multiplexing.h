/*
 * A processor has only a few hardware counters. With more events than that, the kernel rotates them, so each
 * makes ticks for only part of the time. This scales an event's ticks up by enabled time over running time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What read() gives with PERF_FORMAT_TOTAL_TIME_ENABLED and PERF_FORMAT_TOTAL_TIME_RUNNING. */
struct event_reading {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
};

/* One event on all processors, over one round of the store. It starts as all zeros. */
struct multiplexing {
    double counted;   /* occurrences while it had a counter */
    double estimated; /* occurrences in all */
    bool was_starved; /* some processor never gave it a counter, and no scaling makes up for that */
    double carry;     /* what rounding has left over */
};

/* Adds what one processor did between two readings. */
void multiplexing_add(struct multiplexing *event, struct event_reading before, struct event_reading after);
bool multiplexing_took_place(const struct multiplexing *event);
uint64_t multiplexing_scale(struct multiplexing *event, uint64_t ticks);
void multiplexing_start_round(struct multiplexing *event);
