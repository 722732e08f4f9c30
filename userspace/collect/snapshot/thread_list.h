/*
 * The threads of a process, as /proc showed them from time to time. The runtime does not see a thread end,
 * so this is what tells when one did. One thread may update a roster while another asks it.
 */
#pragma once

#include "collect/system/proc.h"

#define THREAD_NAME_SIZE 16

struct thread_list_entry {
    pid_t tid;     /* in the collector's PID namespace */
    pid_t own_tid; /* in the process's */
    uint64_t last_seen;
    char name[THREAD_NAME_SIZE];
};

struct thread_list *thread_list_new(void);
void thread_list_free(struct thread_list *thread_list);

/* False, with nothing changed, if the process is gone. */
bool thread_list_update(struct thread_list *thread_list, const struct proc *proc);
/* Reads the names again, since a thread may change its own. */
void thread_list_rename(struct thread_list *thread_list, const struct proc *proc);

/*
 * What is known of a thread that was running at the time stamp `active`. Its `last_seen` is UINT64_MAX
 * unless it is known to have ended, and its name is empty if it was never seen.
 */
struct thread_list_entry thread_list_find(struct thread_list *thread_list, pid_t own_tid, uint64_t active);
