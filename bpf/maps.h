/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and the collector exchange through maps. */
#pragma once

#include "layout/histogram.h"
#include "layout/types.h"

/* Each module file has a table of struct tick_range, under the file's number. */
#define EBPF_MAX_TABLES 4096
#define EBPF_MAX_RANGE_BITS 26 /* of an index into a table */

/* In one process. Newer kernels limit task storage to a few kilobytes. */
#define EBPF_MAX_MODULES 240

/* The kernel's limits on the instructions of one seccomp filter, and of all that one thread has. */
#define SECCOMP_FILTER_STEPS 4096
#define SECCOMP_ALL_STEPS 32768
#define SECCOMP_MAX_FILTERS 256

/* What an entry of the map of counts stands for. The kinds of tick come first. */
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

/* An entry of a module's table, which is sorted by `start`. Each range reaches to the start of the next. */
struct tick_range {
    __u32 start; /* an offset from ebpf_module.start */
    __u32 kind : 4;
    __u32 block : 28;
};
LAYOUT_ASSERT_SIZE(struct tick_range, 8);

/* Where a process has a module's code. */
struct ebpf_module {
    __u64 start;
    __u32 size;
    __u32 table;
};

/* A recorded process. It is stored with its leading task, so it needs no PID and ends with the process. */
struct ebpf_process {
    __u32 id; /* its number in the recording */
    __u32 module_count;
    __s64 thread_word_offset; /* see struct control_process */
    __u32 generation;         /* of its code map; see collect/modules/code_map.h */
    /* Only in an attach: the first epoch of this request, and the address of the struct control_process. */
    __u32 first_epoch;
    __u64 control;
    __u64 is_translated; /* the runtime's thread pointer is then a word at the counter base */
    struct ebpf_module modules[EBPF_MAX_MODULES];
};

/* Whether a thread that was found in dormant code should have been counting, which would be a loss. */
enum dormant_tick {
    DORMANT_UNASKED,         /* it is a launch, or the request was not there yet, or no longer */
    DORMANT_ASKED,           /* the request was there, and the thread was in no region */
    DORMANT_ASKED_IN_REGION, /* the thread had a region open, or may have inherited one */
};

/* The key of the map of counts. */
struct ebpf_key {
    __u32 process;
    __u32 set;
    __u8 kind;     /* enum ebpf_kind */
    __u8 event;    /* of a tick; 0 for the clock */
    __u16 table;   /* of the module in which a tick fell; 0 if none, or if its table is not there yet */
    __u32 index;   /* the block, a latency's bucket of nanoseconds, or for EBPF_TICK_OTHER the generation */
    __u64 address; /* for EBPF_TICK_OTHER; for EBPF_TICK_DORMANT, its enum dormant_tick */
};
LAYOUT_ASSERT_SIZE(struct ebpf_key, 24);

#define EBPF_MAX_KEYS 32768

/* A uprobe's cookie is the number of its module's table. An exit probe's also has this bit. */
#define EBPF_EXIT_COOKIE (1ULL << 32)

enum ebpf_loss {
    EBPF_LOST_TICKS,     /* the map of counts was full */
    EBPF_LOST_TICK_SETS, /* the thread's set could not be read, so the tick has none */
    EBPF_LOST_PROBES,    /* the map of counts was full, or a time could not be kept */
    EBPF_LOSS_COUNT,
};

/* Which processes process_watch.bpf.c reports. */
enum watch_scope {
    WATCH_TREE, /* one process and its descendants */
    WATCH_CGROUP,
    WATCH_ALL,
};

enum process_event_kind {
    PROCESS_FORKED,
    PROCESS_VFORKED,
    PROCESS_MOVED_IN, /* into the cgroup, or within it */
    PROCESS_MOVED_OUT,
    PROCESS_NOTIFIED, /* it has passed the entry probe with PROBE_NOTIFY, to ask for an answer */
    PROCESS_EXECED,   /* reported only if it was being counted */
    PROCESS_EXITED,
};

/* PIDs here and below are those of the collector's namespace. */
struct process_event {
    __u32 kind;
    __u32 pid;
    __u32 parent; /* of a new child */
};

/* What the iterator says of each thread in the scope. */
struct thread_report {
    __u32 pid; /* of its process */
    __u32 parent;
    __u32 shares_memory; /* with its parent, between vfork and exec */
    __u32 has_execed;    /* since it was forked */
    __u64 filter;        /* equal for threads with the same seccomp filters; 0 for none */
};

/* The filters of a thread, innermost first. Strict mode has one of length 0, which allows nothing. */
struct seccomp_filter_copy {
    __u32 count; /* 0 if they could not be read */
    __u16 lengths[SECCOMP_MAX_FILTERS];
    __u64 steps[SECCOMP_ALL_STEPS + SECCOMP_FILTER_STEPS]; /* each a struct sock_filter */
};
