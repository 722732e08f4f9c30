/*
 * The threads of a process, as /proc showed them from time to time. The runtime does not see a thread end,
 * so this is what tells when one did. One thread may update a roster while another asks it.
 */
#pragma once

#include "collect/proc.h"

#define THREAD_NAME_SIZE 16

struct roster_entry {
    pid_t tid;     /* in the collector's PID namespace */
    pid_t own_tid; /* in the process's */
    uint64_t last_seen;
    char name[THREAD_NAME_SIZE];
};

struct roster *roster_new(void);
void roster_free(struct roster *roster);

/* False, with nothing changed, if the process is gone. */
bool roster_update(struct roster *roster, const struct proc *proc);
/* Reads the names again, since a thread may change its own. */
void roster_rename(struct roster *roster, const struct proc *proc);

/*
 * What is known of a thread that was running at the time stamp `active`. Its `last_seen` is UINT64_MAX
 * unless it is known to have ended, and its name is empty if it was never seen.
 */
struct roster_entry roster_find(struct roster *roster, pid_t own_tid, uint64_t active);
