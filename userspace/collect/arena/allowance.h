/*
 * Keeps what a process counts from taking it to a memory limit.
 *
 * The arena's pages are charged to the cgroup of the thread that first touches them, and the kernel kills a
 * process whose cgroup is full. So a process may map slots only until the arena would hold a third of the
 * memory that is free without it. If the program's own memory then grows until less is free than the arena
 * holds, the counting stops, so that the arena can be stored and emptied.
 *
 * Mapping slots takes system calls, so the answer also tells of seccomp filters that the process cannot see.
 */
#pragma once

#include "collect/limits/throttle.h"
#include "collect/system/proc.h"

/* Call at each poll, and when the process asks for the first time. False once the process has been told to
 * stop. */
bool allowance_renew(const struct proc *proc, int arena, struct throttle *throttle, uint32_t session);
/* For when a poll is late. It only answers a process that is waiting, and stops none. */
void allowance_answer(const struct proc *proc, int arena, struct throttle *throttle);
