/* The perf events that -e can name. */
#pragma once

#include "base/error.h"
#include "collect/system/perf_event.h"

struct event {
    const char *name;
    __u32 type;
    __u64 config;
    __u64 period; /* there is one tick for so many occurrences */
};

/* If no event has this name, the error lists those that exist. */
const struct event *event_find(const char *name, GError **error);
/* Whether the event counts the instructions retired in user code. */
bool event_is_instructions(const struct event *event);
/* Opens the event, disabled, for all that runs on one processor. Returns -1 with errno set on failure. */
int event_open(const struct event *event, int cpu);
