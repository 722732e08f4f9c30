/* The BPF programs that count ticks and probes, and their maps. */
#pragma once

#include "collect/control/mapped_module.h"
#include "collect/kernel/cpu_events.h"
#include "collect/limits/loss_counts.h"
#include "maps.h"

struct ebpf_count {
    struct ebpf_key key;
    uint64_t count;
    /* For EBPF_TICK_OTHER, once it is resolved. Either string may be NULL. */
    const char *file;
    const char *function;
    uint64_t function_address;
    bool has_waited; /* for a round that knows its code */
};

struct followed_process {
    uint32_t id;
    const struct proc *proc;
    int64_t thread_word_offset;
    uint32_t generation;
    const GArray *modules;
    uint64_t control; /* see struct ebpf_process */
    uint32_t first_epoch;
};

/* `cgroup_id` is for WATCH_CGROUP. */
struct ebpf *ebpf_new(enum watch_scope scope, uint64_t cgroup_id, struct loss_counts *loss_counts,
                      GError **error);
/* Waits for the probes to close. */
void ebpf_free(struct ebpf *ebpf);

struct collector_bpf *ebpf_programs(const struct ebpf *ebpf);
struct probes *ebpf_probes(const struct ebpf *ebpf);
struct cpu_events *ebpf_events(const struct ebpf *ebpf);

/* Stops the ticks. The probes and tracepoints go in the background, and ebpf_free() waits for that. */
void ebpf_stop(struct ebpf *ebpf);

/* Says which process to count, and where its modules lie. It is quick: their tables follow later. */
void ebpf_follow(struct ebpf *ebpf, const struct followed_process *process);
void ebpf_forget(struct ebpf *ebpf, const struct proc *proc);

/* Appends the struct ebpf_count since the last call, and tallies the losses. Takes a grace period. */
void ebpf_take_counts(struct ebpf *ebpf, GArray *counts);
