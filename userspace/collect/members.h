/*
 * The processes in the recording's scope, annotated or not, as bpf/members.bpf.c tells of them. A member
 * takes no descriptor, so its PID is a hint until members_inspect() has been asked about the open process.
 */
#pragma once

#include "collect/mark.h"
#include "collect/tracer.h"

struct member {
    pid_t pid;
    pid_t parent;
    rlim_t original_limit;
    bool has_exited;
    /* The finder's: */
    uint32_t recorded_as; /* its number in the recording, or else that of its nearest ancestor that has one */
    uint64_t accounted_ns; /* what it mapped before then has been counted, or reported as lost */
    bool is_annotated;
    bool is_refused;
};

/* `root` is for MEMBERS_TREE, and otherwise NULL. */
struct members *members_new(struct tracer *tracer, const struct proc *root, GError **error);
void members_free(struct members *members);

/* Readable when there is news. */
int members_fd(const struct members *members);
/* Brings the members up to date, and keeps the news for members_take_news(). Returns whether any is kept. */
bool members_listen(struct members *members);
/* The struct member_news so far. Sets `overflowed` if some are missing. */
GArray *members_take_news(struct members *members, bool *overflowed);
/* Asks the kernel for all of them, as is needed after an overflow. */
bool members_recount(struct members *members, GError **error);

/* One that has exited is still found, until it is forgotten. */
struct member *members_find(const struct members *members, pid_t pid);
void members_forget(struct members *members, pid_t pid);
unsigned members_count(const struct members *members);
/* Their pid_t, each after that of its parent. */
GArray *members_list(const struct members *members);

/* False unless the process is a member now. `whole` is what holds for any of its threads. */
bool members_inspect(const struct members *members, const struct proc *proc, struct member_thread *whole);

/* The seccomp filters of all its threads, each as GBytes of struct sock_filter. NULL if they cannot be read.
 */
GPtrArray *members_read_filters(const struct members *members, const struct proc *proc);

void members_mark(struct members *members, uint64_t until);
/* Does nothing unless they were marked. */
void members_unmark(struct members *members);
