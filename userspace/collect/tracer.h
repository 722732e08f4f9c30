/* The BPF programs and their maps. */
#pragma once

#include "collect/tally.h"
#include "maps.h"

/* Odd, so that it does not keep step with periodic work. */
#define TICK_HZ 99

struct trace_count {
    struct trace_key key;
    uint64_t count;
};

struct tracer *tracer_new(bool wants_notifications, struct tally *tally, GError **error);
/* Waits for the probes to close. */
void tracer_free(struct tracer *tracer);

struct trace_bpf *tracer_programs(const struct tracer *tracer);
struct probes *tracer_probes(const struct tracer *tracer);

bool tracer_start_ticks(struct tracer *tracer, GError **error);
void tracer_stop_ticks(struct tracer *tracer);

/* Readable when a process has passed a probe with PROBE_NOTIFY. */
int tracer_notifications(const struct tracer *tracer);
/* Whether one has since the last call. */
bool tracer_take_notifications(struct tracer *tracer);

/* Appends the struct trace_count since the last call, and tallies the losses. Takes a grace period. */
void tracer_drain(struct tracer *tracer, GArray *counts);
