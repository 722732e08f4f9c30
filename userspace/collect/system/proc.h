/*
 * What /proc says about one process while it runs one program. The process is held by descriptors, so another
 * that gets its PID later cannot be mistaken for it.
 *
 * A struct proc is reference-counted and never changes, so any thread may use it.
 */
#pragma once

#include "collect/system/descriptor.h"

#include <stdint.h>
#include <sys/types.h>

struct proc {
    pid_t pid;
    int pidfd;     /* readable once the process has ended */
    int directory; /* /proc/PID */
    int pages;     /* its pagemap, which reads as empty after an exec; -1 if we may not read it */
};

/* One line of /proc/PID/maps. */
struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    dev_t device;
    ino_t inode;
    bool executable;
    bool writable;
    bool is_vdso;
};

struct proc *proc_open(pid_t pid, GError **error);
struct proc *proc_ref(struct proc *proc);
void proc_unref(struct proc *proc);

/* Whether the process has ended, or has started another program. */
bool proc_is_gone(const struct proc *proc);

/*
 * Opens a file under /proc/PID that describes the address space. The kernel empties those once the main
 * thread has ended, so this then goes through another thread. Sets errno on failure.
 */
int proc_open_file(const struct proc *proc, const char *name, int flags);
/* The contents of such a file, for g_free(), or NULL. `size` may be NULL. */
char *proc_read_file(const struct proc *proc, const char *name, size_t *size);

/* Every struct mapping; none once the process is gone. */
GArray *proc_mappings(const struct proc *proc);
/* An O_PATH descriptor of the mapped file, or -1 with errno set. */
int proc_open_mapping(const struct proc *proc, const struct mapping *mapping);
/* The path of the mapped file, for g_free(), or NULL. Unlike opening the file, this needs no privileges. */
char *proc_mapping_path(const struct proc *proc, const struct mapping *mapping);

/* The parent of whichever process has this PID now, or 0 if that is not known. */
pid_t proc_parent(pid_t pid);
/* The processor time that all its threads have used, or 0 if that is no longer known. */
uint64_t proc_cpu_ns(const struct proc *proc);

/* The pid_t of every thread, in the collector's PID namespace. */
GArray *proc_threads(const struct proc *proc);
/* For g_free(), or NULL if the thread has ended. */
char *proc_thread_name(const struct proc *proc, pid_t tid);
/* The last number on a line of a thread's status file, such as "NSpid". */
bool proc_thread_status(const struct proc *proc, pid_t tid, const char *field, unsigned base,
                        uint64_t *value);
