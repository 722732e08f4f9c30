/*
 * What all threads and all modules of a process share: the request that they follow, and the arena.
 *
 * There is one such struct. It belongs to the executable if that is annotated (start/executable.c), and is
 * otherwise mapped by the first annotated library (start/library.c).
 */
#pragma once

#include "layout/arena.h"
#include "layout/control.h"
#include "state/geometry.h"
#include "state/module.h"

#include <sys/un.h>

/* See regions/chains.h. */
#define MAX_CHAINS 1024
struct chain_link {
    uint64_t region;
    uint32_t parent;
    uint32_t state;
};

/* See regions/inheritance_table.h and regions/inheritance_handoff.h. */
#define MAX_INHERITANCES 1024UL
#define MAX_HANDOFFS 1024
struct inheritance_entry {
    uint64_t region;
    uint64_t closed_before; /* the process's `inheritances_closed` when it was opened */
    uint32_t parent;
    uint32_t state;
};

/* See threads/thread_pool.h. */
#define THREAD_POOLS 7
struct pooled_thread;

struct runtime_process {
    struct control_process control;
    uint32_t magic; /* see start/library.c */

    uint32_t session; /* of the last request for which the process tried to arm itself */
    /* The collector may change it at any time. It is in `control`, or in the launch page. */
    const volatile struct control_request *request;
    bool armed;                 /* for `session` */
    uint32_t abandoned_session; /* a request that must not be followed again */
    uint64_t doubted_heartbeat; /* not 0 while the collector may have been killed: see collector/status.c */
    bool whole;                 /* code outside all regions is counted too */

    bool has_markers;          /* in some module */
    bool uses_counter_base;    /* some module's own code does, so nothing can be counted */
    bool has_counter_base;     /* the processor and the kernel offer it */
    bool base_may_hold_number; /* the counters have their padding: see arena/counter_base.h */
    bool has_no_cycle_counter; /* the program has forbidden itself to read it */
    bool has_clock;            /* some twin counts instructions: see tracing/clock.c */
    bool keeps_arena;          /* its own seccomp filter forbids what lifecycle/release.c needs */
    bool has_sparse_sets;      /* it is translated, so a set has room for far more counters than it uses */
    bool sees_filters;         /* it sees each seccomp filter beforehand: see start/interpose.h */

    const char *lock;                /* the holder's thread pointer, or NULL: see state/lock.h */
    int32_t threads_holding_signals; /* blocked for the lock, or by process_hold_signals() */
    /* NULL until there is an arena. Then it points to a 1, on a page that any kind of fork wipes. */
    volatile uint32_t *unforked;
    uint32_t vforks; /* how many are under way */

    struct runtime_module *modules;    /* a list, which changes under the lock */
    struct runtime_module *executable; /* NULL if that is not annotated */
    uint32_t modules_admitted;         /* the entries of arena.modules in use, unloaded ones included */
    uint32_t modules_rejected;
    uint64_t library_counters_size; /* of all loaded libraries together */

    struct arena_geometry geometry;
    uintptr_t arena_base; /* a page stays mapped here after the arena is gone */
    struct arena_mappings mapped;
    uint32_t reuse_cursor; /* where the search for an ended thread's record goes on */

    /* From the thread pointer to the two words of a control_thread_gates, and to the trace cursor. */
    int64_t idle_offset;
    int64_t counting_offset;
    int64_t trace_offset;
    /* From there to the struct runtime_thread. It is 0 without an annotated executable. Threads then get that
     * struct from a pool, and their words are the values of thread-specific keys. */
    int64_t thread_offset;
    struct pooled_thread *thread_pools[THREAD_POOLS];
    unsigned thread_key; /* that of the thread word */

    struct launch_page *launch_page; /* NULL unless a collector launched the process */
    struct sockaddr_un launch_socket;
    uint64_t identity;                   /* as in struct launch_message */
    struct arena_header *parents_header; /* in a forked child, until it has tried to arm itself */

    uint64_t inheritances_closed; /* how many so far */
    struct chain_link chains[MAX_CHAINS];
    struct inheritance_entry inheritances[MAX_INHERITANCES];
    uint64_t handoffs[MAX_HANDOFFS];
};

/* NULL until this module's constructor has run. */
static inline struct runtime_process *this_process(void)
{
    return (struct runtime_process *)this_module.control.process;
}

/* Whether no seccomp filter is known to forbid the calls of CALLS_TO_RELEASE in layout/seccomp.h. */
static inline bool process_may_release_arena(const struct runtime_process *process)
{
    return !process->control.makes_no_calls && !process->keeps_arena && !process->request->keeps_arena;
}

/* Filters are not tested for this by itself, but releasing the arena takes the same calls and more. */
static inline bool process_may_read_proc(const struct runtime_process *process)
{
    return process_may_release_arena(process);
}
