/* The data that discovery.c and lifecycle.c share. It is private to them. */
#pragma once

#include "collect/attach/attached_process.h"

/* The longest that the runtime waits for its collector, in time stamp cycles. */
#define LONGEST_WAIT (UINT64_C(1) << 32)

enum discovery_phase {
    DISCOVERY_CHECKING, /* processes are checked, and none is armed */
    DISCOVERY_ARMING,   /* the recording is under way */
    DISCOVERY_CLOSED    /* processes that wait are only let go */
};

struct discovery {
    struct attach_context *context;
    struct session *session;
    pid_t root; /* the PID given to -p, or 0 */
    enum discovery_phase phase;
    bool has_begun;              /* processes found from now on should have been counted from their start */
    GHashTable *attached_by_pid; /* every struct attached_process */
    GHashTable *fast_polled;     /* the PIDs of those that are looked at between the session's polls */
    GPtrArray *detached;         /* those dropped at the close, which stay locked until the end */
    uint64_t heartbeat_expiry;   /* as last put in the exec marks */
    uint64_t next_renewal_ns;
    uint64_t waits_until; /* see discovery.c */
    bool overflowed;      /* events were lost, so the next poll must list the processes again */
    GError *first_refusal;
    GError *root_failure; /* ends the recording */
};

static inline pid_t pid_of(const struct attached_process *attached)
{
    return attached->memory->proc->pid;
}

static inline struct watched_process *watched_of(const struct discovery *discovery, pid_t pid)
{
    return process_watch_find(discovery->context->process_watch, pid);
}

static inline struct attached_process *attached_of(const struct discovery *discovery, pid_t pid)
{
    return g_hash_table_lookup(discovery->attached_by_pid, GINT_TO_POINTER(pid));
}

static inline bool is_alive(const struct attached_process *attached)
{
    return attached && !proc_is_gone(attached->memory->proc);
}

/* When a program that began to wait now would give up, if its exec mark has this expiry. */
static inline uint64_t end_of_wait(uint64_t expiry)
{
    return MIN(expiry, processor_cycles() + LONGEST_WAIT);
}
