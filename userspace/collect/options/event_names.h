/* The perf events that -e can name. */
#pragma once

#include "base/error.h"
#include "collect/system/perf_event.h"

struct event {
    const char *name;
    __u32 type;
    __u64 config;
    __u64 period; /* it ticks once in so many occurrences */
};

/* The error lists the names that there are. */
const struct event *event_find(const char *name, GError **error);
/* Whether it is of the instructions retired in user code. */
bool event_is_instructions(const struct event *event);
/* Returns a descriptor for all that runs on the processor, or -1 with errno set. It is still disabled. */
int event_open(const struct event *event, int cpu);
