/* The limit by which a program that a recorded process starts knows to wait (layout/control.h). */
#pragma once

#include "collect/system/proc.h"

#include <sys/resource.h>

/*
 * `original` is the limit that the mark hides, RLIM_INFINITY if that is not known. A process whose limit
 * cannot be set goes without, and what it starts is then reported as joined late.
 */
void exec_mark_renew(pid_t pid, rlim_t *original, uint64_t until);
void exec_mark_remove(pid_t pid, rlim_t original);

/* The time stamp until which the process would wait if its first constructor ran now; 0 if it would not. */
uint64_t exec_mark_expiry(const struct proc *proc);
