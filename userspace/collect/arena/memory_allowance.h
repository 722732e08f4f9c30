/*
 * Decides how much of its arena a process may map, so that being recorded never takes it to a memory limit.
 *
 * The arena's pages are charged to the cgroup of the thread that first touches them, and the kernel kills a
 * process whose cgroup is full. So a process may map slots only until the arena would hold a third of the
 * memory that would be free without it. If the program's own memory then grows until less is free than the
 * arena holds, the counting is stopped, so that the arena can be stored and emptied.
 *
 * Mapping slots takes system calls, which a seccomp filter might punish. So the answer also tells the process
 * of filters that were installed without its runtime's knowledge. struct arena_allowance in layout/arena.h
 * has the protocol.
 */
#pragma once

#include "collect/limits/main_thread_throttle.h"
#include "collect/system/proc.h"

/*
 * Brings the allowance up to date. Call this at each poll, and when the process asks for the first time.
 * Returns false if it has told the process to stop counting for the request `session`.
 */
bool allowance_renew(const struct proc *proc, int arena, struct throttle *throttle, uint32_t session);
/* A lighter form, for use between polls: it only answers a process that is waiting, and never stops one. */
void allowance_answer(const struct proc *proc, int arena, struct throttle *throttle);
/* Whether the process waits to hear that it has no new filter. */
bool allowance_awaits_filters(int arena);
