/*
 * The exec mark, which makes a newly started program wait for the collector.
 *
 * When a process under `record -p` starts a program, the collector hears of it only afterwards, and the
 * program's first counts would be lost. So the program has to know that it should wait. Its environment
 * cannot be changed from outside, but resource limits can, and they survive fork and exec. The mark is a
 * special value of the soft limit on file locks, which the kernel no longer uses (layout/control.h). It holds
 * an expiry time, so the mark of a killed collector does no harm.
 */
#pragma once

#include "collect/system/proc.h"

#include <sys/resource.h>

/*
 * Sets the mark, to expire at the time stamp `until`. If the process had a real limit, `original` gets that.
 * A process whose limit cannot be set goes without, and what it starts is then reported as joined late.
 */
void exec_mark_renew(pid_t pid, rlim_t *original, uint64_t until);
/* Puts `original` back, unless the process has set a limit of its own meanwhile. */
void exec_mark_remove(pid_t pid, rlim_t original);

/* The time stamp until which the process would wait if its first constructor ran now; 0 if it would not. */
uint64_t exec_mark_expiry(const struct proc *proc);
