/*
 * What every call from the program into the runtime does, whatever else it is for.
 *
 * The runtime has no thread of its own, so each thread catches up with the world when it calls. At the start
 * of a call it notices a fork, a new or withdrawn request, and inherited regions that have ended. At the
 * finish it chooses the slot to count in, and tells its gates where to go.
 *
 * A signal handler may call the runtime in the middle of another call. From start to finish the thread is
 * therefore `busy`, and a call that finds it so is abandoned and changes nothing. Signal fences keep the
 * compiler from moving accesses out of that span; no other thread is involved.
 */
#pragma once

#include "arch/arch.h"
#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

struct runtime_call {
    struct runtime_process *process;
    struct runtime_thread *thread;
    /* The gate and the request's burst are read once, so that the whole call acts on the same values. */
    uint64_t gate;
    uint32_t burst;
    uint64_t now; /* 0 until it is needed */
};

/* `frame` tells this call from one that it has interrupted. Fails if the thread has no state, or is inside
 * the runtime already. Follow a success with runtime_call_finish(), and a failure with
 * runtime_call_abandon(). */
bool runtime_call_start(struct runtime_call *call, uintptr_t frame) RUNTIME_PRIVATE(runtime_call_start);
/* These return whether the program is to go on in the twin, as do all the functions behind entry points. */
bool runtime_call_finish(struct runtime_call *call) RUNTIME_PRIVATE(runtime_call_finish);
bool runtime_call_abandon(const struct runtime_call *call) RUNTIME_PRIVATE(runtime_call_abandon);

/* A call that only catches up. It is behind SYMBOL_ROUTE, for a gate or a check that could not decide. */
bool runtime_call_route(void) RUNTIME_PRIVATE(runtime_call_route);

/* The cycle counter, read at most once for each call. */
static inline uint64_t runtime_call_time(struct runtime_call *call)
{
    if (!call->now)
        call->now = arch_cycles();
    return call->now;
}
