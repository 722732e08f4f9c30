/* The BPF programs that count ticks and probes, and their maps. */
#pragma once

#include "collect/cpu_events.h"
#include "collect/module_file.h"
#include "collect/tally.h"
#include "maps.h"

struct trace_count {
    struct trace_key key;
    uint64_t count;
    /* For TRACE_TICK_OTHER, once it is resolved. Either string may be NULL. */
    const char *file;
    const char *function;
    uint64_t function_address;
    bool has_waited; /* for a round that knows its code */
};

struct traced {
    uint32_t id;
    const struct proc *proc;
    int64_t thread_word_offset;
    uint32_t generation;
    const GArray *placements;
    uint64_t control; /* see struct trace_process */
    uint32_t first_epoch;
};

/* `cgroup_id` is for MEMBERS_CGROUP. */
struct tracer *tracer_new(enum member_scope scope, uint64_t cgroup_id, struct tally *tally, GError **error);
/* Waits for the probes to close. */
void tracer_free(struct tracer *tracer);

struct trace_bpf *tracer_programs(const struct tracer *tracer);
struct probes *tracer_probes(const struct tracer *tracer);
struct cpu_events *tracer_events(const struct tracer *tracer);

/* Stops the ticks. The probes and tracepoints go in the background, and tracer_free() waits for that. */
void tracer_stop(struct tracer *tracer);

/* Says which process to count, and where its modules lie. It is quick: their tables follow later. */
void tracer_follow(struct tracer *tracer, const struct traced *process);
void tracer_forget(struct tracer *tracer, const struct proc *proc);

/* Appends the struct trace_count since the last call, and tallies the losses. Takes a grace period. */
void tracer_drain(struct tracer *tracer, GArray *counts);
