/*
 * The processes in the recording's scope, annotated or not, as bpf/process_watch.bpf.c tells of them. A
 * member takes no descriptor, so its PID is a hint until watch_inspect() has been asked about the open
 * process.
 */
#pragma once

#include "collect/control/exec_mark.h"
#include "collect/kernel/ebpf.h"

struct watched_process {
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

/* `root` is for WATCH_TREE, and otherwise NULL. */
struct process_watch *watch_new(struct ebpf *ebpf, const struct proc *root, GError **error);
void watch_free(struct process_watch *process_watch);

/* Readable when there is news. */
int watch_fd(const struct process_watch *process_watch);
/* Brings the members up to date, and keeps the news for watch_take_news(). Returns whether any is kept. */
bool watch_listen(struct process_watch *process_watch);
/* The struct watch_news so far. Sets `overflowed` if some are missing. */
GArray *watch_take_news(struct process_watch *process_watch, bool *overflowed);
/* Asks the kernel for all of them, as is needed after an overflow. */
bool watch_recount(struct process_watch *process_watch, GError **error);

/* One that has exited is still found, until it is forgotten. */
struct watched_process *watch_find(const struct process_watch *process_watch, pid_t pid);
void watch_forget(struct process_watch *process_watch, pid_t pid);
unsigned watch_count(const struct process_watch *process_watch);
/* Their pid_t, each after that of its parent. */
GArray *watch_list(const struct process_watch *process_watch);

/* False unless the process is a member now. `whole` is what holds for any of its threads. */
bool watch_inspect(const struct process_watch *process_watch, const struct proc *proc,
                   struct watch_thread *whole);

/* The seccomp filters of all its threads, each as GBytes of struct sock_filter. NULL if they cannot be read.
 */
GPtrArray *watch_read_filters(const struct process_watch *process_watch, const struct proc *proc);

void watch_mark(struct process_watch *process_watch, uint64_t until);
/* Does nothing unless they were marked. */
void watch_unmark(struct process_watch *process_watch);
