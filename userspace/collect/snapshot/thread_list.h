/*
 * The threads of one process, as /proc has shown them from time to time. The runtime does not notice when a
 * thread ends, so this list is what tells when a thread's time stops. It also gives the threads' names, and
 * their IDs in the collector's PID namespace.
 *
 * One thread may update a list while another searches it.
 */
#pragma once

#include "collect/system/proc.h"

#define THREAD_NAME_SIZE 16

struct thread_list_entry {
    pid_t tid;          /* in the collector's PID namespace */
    pid_t own_tid;      /* in the process's own PID namespace, as the arena has it */
    uint64_t last_seen; /* in cycles */
    char name[THREAD_NAME_SIZE];
};

struct thread_list *thread_list_new(void);
void thread_list_free(struct thread_list *list);

/* Lists the threads again. Returns false, and changes nothing, if the process is gone. */
bool thread_list_update(struct thread_list *list, const struct proc *proc);
/* Reads the names again, since a thread may change its own. */
void thread_list_rename(struct thread_list *list, const struct proc *proc);

/*
 * Returns what is known of a thread that the caller knows to have been running at the cycle count `active`,
 * which may be 0. In the result, `last_seen` is UINT64_MAX unless the thread is known to have ended, and the
 * name is empty if the thread was never listed.
 */
struct thread_list_entry thread_list_find(struct thread_list *list, pid_t own_tid, uint64_t active);
