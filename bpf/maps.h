/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and the collector exchange through maps. */
#pragma once

#include "layout/histogram.h"
#include "layout/types.h"

/* One for each module file, numbered from 1. */
#define EBPF_MAX_TABLES 4096
#define EBPF_MAX_RANGE_BITS 26

/* In one process. Newer kernels allocate task storage only in small pieces. */
#define EBPF_MAX_MODULES 240

/* The kernel's limits on the instructions of one seccomp filter, and of all that one thread has. */
#define SECCOMP_FILTER_STEPS 4096
#define SECCOMP_ALL_STEPS 32768
#define SECCOMP_MAX_FILTERS 256

enum ebpf_kind {
    EBPF_TICK_OTHER, /* user code outside every block */
    EBPF_TICK_TWIN,
    EBPF_TICK_DORMANT,
    EBPF_TICK_NO_TWIN,  /* in a dormant block that a thread runs even while it counts */
    EBPF_TICK_OVERHEAD, /* dbmbpf's own code between the twin's blocks */
    EBPF_TICK_KERNEL,
    EBPF_ENTRY,
    EBPF_LATENCY,
};

/* An entry of a module's table, which is sorted. It reaches to the start of the next. */
struct tick_range {
    __u32 start; /* from the start of the ebpf_module */
    __u32 kind : 4;
    __u32 block : 28;
};
LAYOUT_ASSERT_SIZE(struct tick_range, 8);

struct ebpf_module {
    __u64 start;
    __u32 size;
    __u32 table;
};

/* Kept with the process's leading task, so that it needs no PID and ends with the process. */
struct ebpf_process {
    __u32 id;
    __u32 module_count;
    __s64 thread_word_offset;
    __u32 generation; /* of its mappings; see collect/modules/code_map.h */
    /* In an attach: the first epoch that tells threads of the request, and where its struct control_process
     * is. */
    __u32 first_epoch;
    __u64 control;
    struct ebpf_module modules[EBPF_MAX_MODULES];
};

enum dormant_tick {
    DORMANT_UNASKED, /* an attach's request was not there yet, or no longer */
    DORMANT_ASKED,
    DORMANT_ASKED_IN_REGION, /* one that is open, or that the thread may have borrowed */
};

struct ebpf_key {
    __u32 process;
    __u32 set;
    __u8 kind;
    __u8 event;    /* of a tick; 0 for the clock */
    __u16 table;   /* of the module in which a tick fell; 0 if none, or if its table is not there yet */
    __u32 index;   /* the block, a latency's bucket of nanoseconds, or for EBPF_TICK_OTHER the generation */
    __u64 address; /* for EBPF_TICK_OTHER; for EBPF_TICK_DORMANT, its enum dormant_tick */
};
LAYOUT_ASSERT_SIZE(struct ebpf_key, 24);

#define EBPF_MAX_KEYS 32768

/* A uprobe's cookie is the number of its module's table, and for an exit this too. */
#define EBPF_EXIT_COOKIE (1ULL << 32)

enum ebpf_loss {
    EBPF_LOST_TICKS,     /* the map of counts was full */
    EBPF_LOST_TICK_SETS, /* the thread's set could not be read, so the tick has none */
    EBPF_LOST_PROBES,    /* the map of counts was full, or a time could not be kept */
    EBPF_LOSS_COUNT,
};

enum watch_scope {
    WATCH_TREE,
    WATCH_CGROUP,
    WATCH_ALL,
};

enum process_event_kind {
    PROCESS_FORKED,
    PROCESS_VFORKED,
    PROCESS_MOVED_IN,
    PROCESS_MOVED_OUT,
    PROCESS_NOTIFIED, /* it has passed PROBE_NOTIFY */
    PROCESS_EXECED,   /* only if it was being counted */
    PROCESS_EXITED,
};

/* PIDs are those of the collector's namespace. */
struct process_event {
    __u32 kind;
    __u32 pid;
    __u32 parent; /* of a new child */
};

struct thread_report {
    __u32 pid; /* of its process */
    __u32 parent;
    __u32 shares_memory;
    __u32 has_execed; /* since it was forked */
    __u64 filter;     /* tells threads with the same seccomp filters from others; 0 for none */
};

/* The filters of a thread, innermost first. Strict mode has one of length 0, which allows nothing. */
struct seccomp_filter_copy {
    __u32 count; /* 0 if they could not be read */
    __u16 lengths[SECCOMP_MAX_FILTERS];
    __u64 steps[SECCOMP_ALL_STEPS + SECCOMP_FILTER_STEPS]; /* each a struct sock_filter */
};
