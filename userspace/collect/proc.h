/* One process, running one program, held through descriptors so that a reused PID cannot take its place. */
#pragma once

#include "collect/descriptor.h"

#include <stdint.h>
#include <sys/types.h>

struct proc {
    pid_t pid;
    int pidfd;     /* readable once the process has ended */
    int directory; /* /proc/PID */
    int maps;      /* stays with the address space that it was opened on; -1 if it may not be read */
};

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    dev_t device;
    ino_t inode;
    bool executable;
};

struct proc *proc_open(pid_t pid, GError **error);
struct proc *proc_ref(struct proc *proc);
void proc_unref(struct proc *proc);

/* Whether the process has ended, or has started another program. */
bool proc_is_gone(const struct proc *proc);

/* The struct mapping of every mapped file; none once the process is gone. */
GArray *proc_mappings(const struct proc *proc);
/* For reading. -1, with errno set, for anything but a regular file. */
int proc_open_mapping(const struct proc *proc, const struct mapping *mapping);

/* The pid_t of every thread, in the collector's PID namespace. */
GArray *proc_threads(const struct proc *proc);
/* For g_free(), or NULL if the thread has ended. */
char *proc_thread_name(const struct proc *proc, pid_t tid);
/* The last number on a line of a thread's status file, such as "NSpid". */
bool proc_thread_status(const struct proc *proc, pid_t tid, const char *field, unsigned base,
                        uint64_t *value);
