/*
 * How a collector starts and stops the counting in a process.
 *
 * Each module has a gate, which holds a semaphore and an epoch. A thread that is not counting calls the
 * runtime when a gate's epoch is later than any that it has seen. One that is counting does so when the gate
 * changes in any way. So a collector raises the gates' semaphores, then writes a request, then a later epoch
 * into every module's gate; and it writes another epoch after each change to the request. The kernel lowers
 * the semaphores when the collector ends, however it ends, and that stops the counting too.
 *
 * Attach: a module's note leads to its control_module, and that to the control_process. The semaphore is that
 * of a uprobe on the module's entry probe. The kernel may also raise it in other processes that use the file,
 * but without a new epoch those never notice.
 *
 * Launch needs no privileges. Each module maps the collector's launch_page over its own gate, and the process
 * sends its arena and module files to a socket. The semaphore is then part of a robust futex that the
 * collector holds. The page is a sealed memfd, since a file that someone shrinks would kill every process
 * that maps it.
 */
#pragma once

#include "layout/types.h"

/* Alone on a page of the module's file-backed data. The program reads it as one 64-bit word. */
struct control_gate {
    __u16 semaphore; /* not 0 while a collector is there */
    __u16 reserved;  /* with the semaphore, the futex of a launch */
    __u32 epoch;
};
#define CONTROL_GATE_PAGE 4096

#define CONTROL_MAX_REGIONS 64
#define CONTROL_MAX_POINTS 256

struct control_request {
    __u32 session;      /* names the request, and differs from the last one's; 0 ends the counting */
    __u16 all_code;     /* also count what runs outside every region */
    __u16 region_count; /* if not 0, only these regions, and those inside them, are counted */
    __u32 every;        /* above 1: count one in so many executions of each context, and its first */
    __u32 in_bursts;    /* count only while `burst` is not 0 */
    __u32 burst;        /* the number of the burst that is on, counting up from 1 */
    __u16 transfers;    /* count the targets of the sites that are patched: see layout/transfers.h */
    __u16 answers;      /* wait for the collector to acknowledge changes; not every launch needs that */
    __u64 interval;     /* instructions, or 0 for no intervals: see layout/clock.h */
    /* A value of the cycle counter, about 2 s ahead, that the collector keeps moving on. The process waits
     * for the collector only until then, so one that is stopped does not hold it up for long. */
    __u64 heartbeat_expiry;
    __u64 regions[CONTROL_MAX_REGIONS];
    __u16 traces;      /* see layout/trace.h */
    __u16 keeps_arena; /* a seccomp filter forbids the calls that release the arena afterwards */
    /* With points, a thread traces only in the intervals that have these numbers, which count from 0 and are
     * in rising order. With a window, it traces for `window_on` instructions and then not for `window_off`,
     * over and over. */
    __u32 point_count;
    __u32 points[CONTROL_MAX_POINTS];
    __u64 window_on;
    __u64 window_off;
};

enum control_failure {
    CONTROL_OK,
    CONTROL_NO_COUNTER_BASE,   /* the processor or the kernel does not let a program set it */
    CONTROL_USES_COUNTER_BASE, /* the program's own code uses that register */
    CONTROL_NO_MEMORY,         /* the arena could not be made */
    CONTROL_NO_THREAD_WORD,    /* annotated libraries in a plain executable found no thread-specific keys */
    CONTROL_SANDBOXED,         /* it forbids itself the cycle counter, or the calls that make an arena */
    CONTROL_FAILURE_COUNT,
};

/* One per process, shared by the runtimes of all its modules. A forked child has a copy, request included. */
struct control_process {
    __u32 version;
    __u32 failure; /* an enum control_failure */
    __u64 arena;   /* address of the arena's first mapping, or 0 */
    /* From the thread pointer to the thread word, which is 0 or points to the thread's control_thread. */
    __s64 thread_word_offset;
    __u16 launched; /* the gates belong to a launch, so a uprobe cannot raise them */
    /* The runtime makes no more system calls, because of a seccomp filter. It can still count if it made an
     * arena before that. */
    __u16 makes_no_calls;
    __u32 epoch; /* the collector's: the last that it wrote to any gate of the process */
    __u64 arenas_made;
    struct control_request request;
};
LAYOUT_ASSERT_SIZE(struct control_process, 1640);

struct control_thread {
    __u32 set;   /* the context that it is in, or 0; never a sample */
    __u32 depth; /* how many regions it has open, also while dormant */
};

/* One per module. Code from the pass reads all but the first field. */
struct control_module {
    __u64 process; /* address of the control_process; 0 until the module's constructor has run */
    /* From the thread pointer to the two words of a control_thread_gates. The second offset is 0 until the
     * module has counters in every set. */
    __s64 idle_offset;
    __s64 counting_offset;
    __s64 counter_shift; /* added to a counter's address */
    __s64 trace_offset;  /* from the thread pointer to the thread's cursor: see layout/trace.h */
    __u64 trace_tag;     /* added to a place in a trace */
    __s64 check_offset;  /* from the counter base to the set's check word */
};

/*
 * What a thread compares with a control_gate. A check in a twin uses the check word instead, a copy of
 * `counting` in the thread's set. Another thread can clear that, to make this one call the runtime.
 */
struct control_thread_gates {
    __u64 idle;     /* the gate is not above this: stay in the dormant body */
    __u64 counting; /* the gate equals this: go to the twin */
};

/*
 * Both probes are functions of (region, set, depth). A thread passes them on its first entry to each
 * context and then on a random, rate-limited share of entries. An entry probe with the region
 * PROBE_NOTIFY asks the collector to look at the process's arena; see arena_header.changes.
 */
#define PROBE_NOTIFY 0

/*
 * The exec mark. A program that a recorded process starts must wait for its request, or its first counts
 * would be lost. It learns that from the soft limit on file locks, which the kernel hands down through fork
 * and exec and does not use. The collector sets that limit to a magic number and an expiry time, and keeps
 * moving the time on. A process that finds a mark that has not expired waits, in its first annotated module's
 * constructor, until `control_process.epoch` is not 0. The collector writes that last, and also writes it if
 * it does not want the process.
 */
#define CONTROL_EXEC_MARK_MAGIC 0x64626d62ULL
#define CONTROL_EXEC_MARK_SHIFT 28

static inline __u64 control_exec_mark(__u64 heartbeat_expiry)
{
    return CONTROL_EXEC_MARK_MAGIC << 32 | (__u32)(heartbeat_expiry >> CONTROL_EXEC_MARK_SHIFT);
}

/* Returns 0 if the limit is not an exec mark. */
static inline __u64 control_exec_mark_expiry(__u64 limit)
{
    return limit >> 32 == CONTROL_EXEC_MARK_MAGIC ? (__u64)(__u32)limit << CONTROL_EXEC_MARK_SHIFT : 0;
}

/*
 * Its value is FOLDER/PID-FD-FILTERS-RANDOM, to which the suffixes below are added to make paths. The launch
 * page is descriptor FD of process PID, and the memfd's name is the part after the folder. The collector runs
 * under FILTERS seccomp filters, which are therefore known to allow what the runtime does.
 */
#define LAUNCH_VARIABLE "DBMBPF_LAUNCH"
/* The last part of each socket's path is also an abstract name, for a process that cannot see the folder. */
#define LAUNCH_SOCKET_SUFFIX ".socket"
/* Answers a connection with the page's descriptor, for a process that cannot open it through /proc. */
#define LAUNCH_PAGE_SUFFIX ".page"
/*
 * A process whose seccomp filter may forbid sockets reports itself by taking one byte from this FIFO. That
 * needs only calls that the loader makes too.
 */
#define LAUNCH_REFUSED_SUFFIX ".refused"
/* A regular file. Programs of layout 3 take it for the page, and then say that their version is another. */
#define LAUNCH_OLD_PAGE_SUFFIX ".gate"

struct launch_page {
    struct control_gate gate; /* its epoch starts at 1 */
    __u32 version;
    __u32 reserved;
    struct control_request request;
};
LAYOUT_ASSERT_SIZE(struct launch_page, 1616);

enum launch_event {
    LAUNCH_PROCESS, /* with the arena's descriptor */
    LAUNCH_MODULE,  /* with the descriptor of the module's file, if that could be opened; again on a reload */
    LAUNCH_FAILURE,
    LAUNCH_NO_PAGE,   /* the launch page was not sent in time, or could not be mapped */
    LAUNCH_ALLOWANCE, /* the process waits for its first allowance: see struct arena_allowance */
    /* From a dispatcher (layout/translation.h). The last two wait for an answer, and have the thread's ID as
     * their `index`, or 0 for the main thread. */
    LAUNCH_ANNOTATED_FILE, /* with its descriptor, for the names of its regions */
    LAUNCH_EXEC,           /* with a handle of the program; answered with the dispatcher's file, if at all */
    LAUNCH_EXEC_FAILED,
};

/* Each has a SOCK_SEQPACKET connection of its own. As a rule the sender does not wait for an answer. */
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
