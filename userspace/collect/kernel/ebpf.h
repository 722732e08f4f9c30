/*
 * Loads the BPF programs in bpf/, tells them which processes to count, and takes their counts of ticks,
 * region entries and latencies.
 */
#pragma once

#include "collect/control/mapped_module.h"
#include "collect/kernel/cpu_events.h"
#include "collect/limits/loss_counts.h"
#include "maps.h"

/* One entry of the map of counts. */
struct ebpf_count {
    struct ebpf_key key;
    uint64_t count;
    /* The store fills in the rest. These three are for EBPF_TICK_OTHER, and either string may be NULL. */
    const char *file;
    const char *function;
    uint64_t function_address;
    uint32_t
        part; /* in a translated twin: the recording's module; `function_address` is then the tick's own */
    bool has_waited; /* it has been held back once already, for a round that knows its process's code */
};

/* What the programs need to know of a process. See struct ebpf_process for the fields. */
struct followed_process {
    uint32_t id;
    const struct proc *proc;
    int64_t thread_word_offset;
    uint32_t generation;
    const GArray *modules; /* struct mapped_module */
    uint64_t control;
    uint32_t first_epoch;
    bool is_translated;
};

/* `scope` says which processes process_watch.h will tell of. `cgroup_id` is only for WATCH_CGROUP. */
struct ebpf *ebpf_new(enum watch_scope scope, uint64_t cgroup_id, struct loss_counts *loss_counts,
                      GError **error);
/* It waits until the kernel has removed the probes. */
void ebpf_free(struct ebpf *ebpf);

struct collector_bpf *ebpf_programs(const struct ebpf *ebpf);
struct probes *ebpf_probes(const struct ebpf *ebpf);
struct cpu_events *ebpf_events(const struct ebpf *ebpf);

/* Stops the ticks at once. The probes and tracepoints are removed in the background. */
void ebpf_stop(struct ebpf *ebpf);

/*
 * Has a process counted, or updates its modules. It is quick, since another thread loads the tables of
 * blocks.
 */
void ebpf_follow(struct ebpf *ebpf, const struct followed_process *process);
void ebpf_forget(struct ebpf *ebpf, const struct proc *proc);

/*
 * Appends the struct ebpf_count since the last call, and reports the programs' losses. It waits for an RCU
 * grace period, so it is for the store's thread.
 */
void ebpf_take_counts(struct ebpf *ebpf, GArray *counts);
