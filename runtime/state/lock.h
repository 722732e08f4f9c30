/*
 * The process's one lock, which guards the list of modules, the arming of the process and all mapping in the
 * arena.
 *
 * It is a spin lock, and its holder may take it again. Signals are blocked while it is held, since a handler
 * that left by longjmp() would keep it for good. But blocking them is a system call, which a process must not
 * make unless a collector has checked its seccomp filters, that is, unless there is or has been a request.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"
#include "system/thread_local.h"

/* What the unlock has to undo. */
struct held_signals {
    bool was_locked; /* by this thread already */
    bool are_blocked;
    uint64_t before; /* the signal mask */
};

struct held_signals process_lock(struct runtime_process *process) RUNTIME_PRIVATE(process_lock);
/* Blocks signals even if the request is gone, for a caller that knows that there has been one. */
struct held_signals process_lock_blocking_signals(struct runtime_process *process)
    RUNTIME_PRIVATE(process_lock_blocking_signals);
void process_unlock(struct runtime_process *process, struct held_signals held)
    RUNTIME_PRIVATE(process_unlock);

/* Only this thread ever stores its own pointer there, so the load needs no ordering. */
static inline bool process_is_locked_by_caller(const struct runtime_process *process)
{
    return process->lock == thread_pointer();
}

/* These block and restore signals as the lock does, without taking it. */
struct held_signals process_hold_signals(struct runtime_process *process)
    RUNTIME_PRIVATE(process_hold_signals);
void process_release_signals(struct runtime_process *process, struct held_signals held)
    RUNTIME_PRIVATE(process_release_signals);

/* Call after setting `makes_no_calls`. Waits until the threads that had blocked their signals before then
 * have restored them, since a filter for all threads would kill them for that. */
void process_await_others_calls(const struct runtime_process *process)
    RUNTIME_PRIVATE(process_await_others_calls);
