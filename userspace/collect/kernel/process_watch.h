/*
 * The processes in the recording's scope, annotated or not, as bpf/process_watch.bpf.c tells of them. A
 * member takes no descriptor, so its PID is a hint until process_watch_inspect() has been asked about the
 * open process.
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
struct process_watch *process_watch_new(struct ebpf *ebpf, const struct proc *root, GError **error);
void process_watch_free(struct process_watch *watch);

/* Readable when there is news. */
int process_watch_fd(const struct process_watch *watch);
/* Brings the members up to date, and keeps the news for process_watch_take_events(). Returns whether any is
 * kept. */
bool process_watch_update(struct process_watch *watch);
/* The struct process_event so far. Sets `overflowed` if some are missing. */
GArray *process_watch_take_events(struct process_watch *watch, bool *overflowed);
/* Asks the kernel for all of them, as is needed after an overflow. */
bool process_watch_relist(struct process_watch *watch, GError **error);

/* One that has exited is still found, until it is forgotten. */
struct watched_process *process_watch_find(const struct process_watch *watch, pid_t pid);
void process_watch_forget(struct process_watch *watch, pid_t pid);
unsigned process_watch_count(const struct process_watch *watch);
/* Their pid_t, each after that of its parent. */
GArray *process_watch_pids(const struct process_watch *watch);

/* False unless the process is a member now. `whole` is what holds for any of its threads. */
bool process_watch_inspect(const struct process_watch *watch, const struct proc *proc,
                           struct thread_report *whole);

/* The seccomp filters of all its threads, each as GBytes of struct sock_filter. NULL if they cannot be read.
 */
GPtrArray *process_watch_read_filters(const struct process_watch *watch, const struct proc *proc);

void process_watch_renew_exec_marks(struct process_watch *watch, uint64_t until);
/* Does nothing unless they were marked. */
void process_watch_remove_exec_marks(struct process_watch *watch);
