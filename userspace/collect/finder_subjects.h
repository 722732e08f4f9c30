/* Private to the two files of the finder. */
#pragma once

#include "collect/finder.h"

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

struct finder {
    struct attachment *attachment;
    struct session *session;
    pid_t root;
    enum phase phase;
    bool has_begun;       /* those found from now on should have been counted from their start */
    GHashTable *subjects; /* by PID */
    GHashTable *eager;    /* the PIDs of those that are looked at between polls */
    GPtrArray *left;      /* at the close */
    uint64_t present_until;
    uint64_t next_renewal_ns;
    uint64_t patience;
    bool overflowed;
    GError *first_refusal;
    GError *root_failure;
};

static inline pid_t pid_of(const struct subject *subject)
{
    return subject->remote->proc->pid;
}

static inline struct member *member_of(const struct finder *finder, pid_t pid)
{
    return members_find(finder->attachment->members, pid);
}

static inline struct subject *subject_of(const struct finder *finder, pid_t pid)
{
    return g_hash_table_lookup(finder->subjects, GINT_TO_POINTER(pid));
}

static inline bool is_alive(const struct subject *subject)
{
    return subject && !proc_is_gone(subject->remote->proc);
}

static inline uint64_t patience_from_now(uint64_t expiry)
{
    return MIN(expiry, __rdtsc() + LONGEST_WAIT);
}

/* Moves the marks and the requests on, if it is time. */
void finder_stay_present(struct finder *finder);
/* Counts an annotated process that ended unseen. */
void finder_miss(struct finder *finder, pid_t pid);

/* All the rest may free the subject. */
void finder_drop(struct finder *finder, struct subject *subject);
void finder_drop_ended(struct finder *finder, struct subject *subject);
/* Checks and arms one that is not armed, as far as the phase and its constructors allow. */
void finder_start(struct finder *finder, struct subject *subject, bool is_new);
void finder_advance(struct finder *finder, struct subject *subject, bool has_news);
/* Returns whether an annotated process was there. */
bool finder_look_at(struct finder *finder, pid_t pid, enum lead lead);
/* Advances those that are due between polls. Returns when the next is. */
uint64_t finder_look_eagerly(struct finder *finder);
