/* x */
#pragma once

#include "collect/attach/attached_process.h"

/* The longest that the runtime waits, in time stamp counter cycles. */
#define LONGEST_WAIT (UINT64_C(1) << 32)

enum discovery_phase {
    DISCOVERY_CHECKING,
    DISCOVERY_ARMING,
    DISCOVERY_CLOSED
};

struct discovery {
    struct attach_context *context;
    struct session *session;
    pid_t root;
    enum discovery_phase phase;
    bool has_begun;              /* those found from now on should have been counted from their start */
    GHashTable *attached_by_pid; /* by PID */
    GHashTable *fast_polled;     /* the PIDs of those that are looked at between polls */
    GPtrArray *detached;         /* at the close */
    uint64_t heartbeat_expiry;
    uint64_t next_renewal_ns;
    uint64_t waits_until;
    bool overflowed;
    GError *first_refusal;
    GError *root_failure;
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

static inline uint64_t end_of_wait(uint64_t expiry)
{
    return MIN(expiry, machine_cycles() + LONGEST_WAIT);
}
