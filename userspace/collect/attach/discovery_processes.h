/* Private to the two files of the finder. */
#pragma once

#include "collect/attach/discovery.h"

/* The longest that the runtime waits, in time stamp counter cycles. */
#define LONGEST_WAIT (UINT64_C(1) << 32)

/* What led to a process. */
enum lead {
    LEAD_LIST,
    LEAD_FORK,
    LEAD_MAPPING,
    LEAD_MOVE
};

enum phase {
    SURVEYING,
    ARMING,
    CLOSED
};

struct discovery {
    struct attachment *attachment;
    struct session *session;
    pid_t root;
    enum phase phase;
    bool has_begun;            /* those found from now on should have been counted from their start */
    GHashTable *attached_list; /* by PID */
    GHashTable *eager;         /* the PIDs of those that are looked at between polls */
    GPtrArray *left;           /* at the close */
    uint64_t heartbeat_expiry;
    uint64_t next_renewal_ns;
    uint64_t patience;
    bool overflowed;
    GError *first_refusal;
    GError *root_failure;
};

static inline pid_t pid_of(const struct attached_process *attached)
{
    return attached->process_memory->proc->pid;
}

static inline struct watched_process *watched_of(const struct discovery *discovery, pid_t pid)
{
    return watch_find(discovery->attachment->process_watch, pid);
}

static inline struct attached_process *attached_of(const struct discovery *discovery, pid_t pid)
{
    return g_hash_table_lookup(discovery->attached_list, GINT_TO_POINTER(pid));
}

static inline bool is_alive(const struct attached_process *attached)
{
    return attached && !proc_is_gone(attached->process_memory->proc);
}

static inline uint64_t patience_from_now(uint64_t expiry)
{
    return MIN(expiry, machine_cycles() + LONGEST_WAIT);
}

/* Moves the marks and the requests on, if it is time. */
void discovery_renew_heartbeat(struct discovery *discovery);
/* Counts an annotated process that ended unseen. */
void discovery_miss(struct discovery *discovery, pid_t pid);

/* All the rest may free the subject. */
void discovery_drop(struct discovery *discovery, struct attached_process *attached);
void discovery_drop_ended(struct discovery *discovery, struct attached_process *attached);
/* Checks and arms one that is not armed, as far as the phase and its constructors allow. */
void discovery_start(struct discovery *discovery, struct attached_process *attached, bool is_new);
void discovery_advance(struct discovery *discovery, struct attached_process *attached, bool has_news);
/* Returns whether an annotated process was there. */
bool discovery_look_at(struct discovery *discovery, pid_t pid, enum lead lead);
/* Advances those that are due between polls. Returns when the next is. */
uint64_t discovery_look_eagerly(struct discovery *discovery);
