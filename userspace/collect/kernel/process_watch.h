/*
 * Knows which processes are in the recording's scope, annotated or not, from the events that
 * bpf/process_watch.bpf.c sends as they fork, move between cgroups and exit.
 *
 * The scope may be the whole machine, so no descriptor is kept for a watched process. Its PID may therefore
 * be another's by the time that it is used. To be sure, open the process and ask process_watch_inspect().
 */
#pragma once

#include "collect/control/exec_mark.h"
#include "collect/kernel/ebpf.h"

struct watched_process {
    pid_t pid;
    pid_t parent;
    rlim_t
        original_limit; /* the limit that its exec mark has replaced, or RLIM_INFINITY if that is not known */
    bool has_exited;    /* or has left the cgroup */
    /* The watch's user keeps the rest. A new process starts with its parent's `recorded_as`. */
    uint32_t recorded_as;  /* its number in the recording, or else that of its nearest recorded ancestor */
    uint64_t accounted_ns; /* what it mapped before then has been counted, or reported as lost */
    bool is_annotated;
    bool is_refused;
};

/* With WATCH_TREE, it watches `root` and its descendants. Otherwise `root` is NULL. */
struct process_watch *process_watch_new(struct ebpf *ebpf, const struct proc *root, GError **error);
void process_watch_free(struct process_watch *watch);

/* Readable when there are events. */
int process_watch_fd(const struct process_watch *watch);
/* Brings the table of processes up to date. Returns whether any event is waiting to be taken. */
bool process_watch_update(struct process_watch *watch);
/* The struct process_event since the last call, oldest first. Sets `overflowed` if some are missing. */
GArray *process_watch_take_events(struct process_watch *watch, bool *overflowed);
/* Asks the kernel for all processes in the scope, as is needed after an overflow. */
bool process_watch_relist(struct process_watch *watch, GError **error);

/* NULL if it is not watched. A process that has exited is still found, until it is forgotten. */
struct watched_process *process_watch_find(const struct process_watch *watch, pid_t pid);
void process_watch_forget(struct process_watch *watch, pid_t pid);
unsigned process_watch_count(const struct process_watch *watch);
/* An array of pid_t, in which each comes after that of its parent. */
GArray *process_watch_pids(const struct process_watch *watch);

/* False unless the process is in the scope now. A flag in `whole` is set if it is for any of the threads. */
bool process_watch_inspect(const struct process_watch *watch, const struct proc *proc,
                           struct thread_report *whole);

/*
 * The seccomp filters of all its threads, each as GBytes of struct sock_filter. NULL if they are unreadable.
 */
GPtrArray *process_watch_read_filters(const struct process_watch *watch, const struct proc *proc);

/* Sets the exec mark of every watched process, to expire at the time stamp `until`. */
void process_watch_renew_exec_marks(struct process_watch *watch, uint64_t until);
/* It does nothing unless this collector has set marks, since they could be another's. */
void process_watch_remove_exec_marks(struct process_watch *watch);
