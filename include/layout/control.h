/*
 * How a collector switches a process on and off.
 *
 * Attach: the collector follows a module's note to its control_module and on to the control_process,
 * writes a request there and a new epoch into the executable's gate, and attaches a uprobe to each
 * module's entry probe with the gate as its semaphore. The kernel lowers that when the collector ends,
 * however it ends.
 *
 * Launch needs no privileges. LAUNCH_VARIABLE holds a path prefix. Each module maps the launch_page at
 * that path over its own gate, and the process sends its arena and module files to the socket there.
 * The gate is then the lock word of a robust mutex that the collector holds, which the kernel also
 * clears when the collector dies.
 */
#pragma once

#include "layout/types.h"

/* Alone on a page of the module's file-backed data. */
struct control_gate {
    __u16 semaphore; /* not 0 while a collector is there */
    __u16 epoch;     /* executable only: differs from the last recording's, so that idle threads look again */
};
#define CONTROL_GATE_PAGE 4096

#define CONTROL_MAX_REGIONS 64

struct control_request {
    __u32 session; /* not 0, and not that of the request before */
    __u16 all_code;
    __u16 region_count; /* if not 0, only these regions, and those inside them, are counted */
    __u64 regions[CONTROL_MAX_REGIONS];
};

enum control_failure {
    CONTROL_OK,
    CONTROL_NO_FSGSBASE, /* the processor or the kernel lacks the instruction that switches sets */
    CONTROL_USES_GS,
    CONTROL_NO_MEMORY,      /* the arena could not be made */
    CONTROL_NO_THREAD_WORD, /* annotated libraries in a plain executable found no thread-specific key */
    CONTROL_FAILURE_COUNT,
};

/* One per process, shared by the runtimes of all its modules. */
struct control_process {
    __u32 version;
    __u32 failure;
    __u64 arena; /* address of the arena's first mapping; 0 until the process is first armed */
    /* From a thread's FS base to a word that, without CONTROL_THREAD_COUNTING, is 0 or points to the
     * thread's control_thread. */
    __s64 thread_word_offset;
    __u32 launched; /* the gates belong to a launch, so a uprobe cannot raise them */
    __u32 reserved;
    struct control_request request;
};
LAYOUT_ASSERT_SIZE(struct control_process, 552);

#define CONTROL_THREAD_COUNTING 1

struct control_thread {
    __u32 set; /* the set in use, or 0 */
};

/* One per module. The pass emits code that reads the last two fields. */
struct control_module {
    __u64 process;            /* address of the control_process; 0 until the module's constructor has run */
    __s64 thread_word_offset; /* the process's once the module has counters in every set, and 0 before */
    __s64 counter_shift;      /* added to a counter's address by position-independent code */
};

/* In the executable's thread-local storage. Its gates compare these with the whole control_gate. */
struct control_thread_gates {
    __u32 idle;     /* equal: stay in the dormant body */
    __u32 counting; /* equal: go to the twin */
};

/*
 * Both probes are functions of (region, set, depth). A thread passes them on its first entry to each
 * context and then on a random, rate-limited share of entries. An entry probe with the region
 * PROBE_NOTIFY asks the collector to look at the process's arena and modules.
 */
#define PROBE_NOTIFY 0

#define LAUNCH_VARIABLE "DBMBPF_LAUNCH"
#define LAUNCH_PAGE_SUFFIX ".gate"
#define LAUNCH_SOCKET_SUFFIX ".socket"

struct launch_page {
    __u64 mutex[8]; /* a pthread_mutex_t, whose first word is the owner's thread ID: the control_gate */
    __u32 version;
    __u32 reserved;
    struct control_request request;
};
LAYOUT_ASSERT_SIZE(struct launch_page, 592);

enum launch_event {
    LAUNCH_PROCESS, /* with the arena's descriptor */
    LAUNCH_MODULE,  /* with the descriptor of the module's file, if that could be opened */
    LAUNCH_FAILURE,
};

/* One to a SOCK_SEQPACKET connection. The sender does not wait for an answer. */
struct launch_message {
    __u32 version;
    __u32 event;
    __u64 identity; /* of the arena; a process takes a new one when it forks or execs */
    /* LAUNCH_PROCESS: if not 0, the arena of the parent, whose first `index` modules are inherited. */
    __u64 parent;
    __u32 index; /* LAUNCH_MODULE: in the arena's table */
    __u32 failure;
    __s64 thread_word_offset;
    char name[16]; /* the command's, which a short life would otherwise leave unknown */
};
LAYOUT_ASSERT_SIZE(struct launch_message, 56);
