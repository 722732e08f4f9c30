/*
 * How a new thread learns which inheritance (inheritance.h) it has.
 *
 * The runtime does not wrap pthread_create(), and first meets a new thread when that reaches a gate. All that
 * the thread is sure to have from its starter is a copy of the counter base. There are three cases:
 *
 * - The starter was not counting. Its base was then the inheritance's number, so even a later attach can
 *   tell.
 * - The starter was counting, in annotated code. Its base selects its set, which does not tell one execution
 *   of the region from the next. So before the call it *offers* the number in that set. After the call it
 *   knows the new thread, and moves an offer that is still there to a table of *handoffs*, under that
 *   thread's pointer. The set is then free for the next offer.
 * - The starter was counting, but plain code started the thread. The new thread then inherits the executions
 *   that are open in that set when it first looks.
 */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* For the starter, before the call. `handle` is where that will store the pthread_t. */
void handoff_offer(struct runtime_process *process, struct runtime_thread *thread, const uintptr_t *handle)
    RUNTIME_PRIVATE(handoff_offer);
/* For the starter, after the call. */
void handoff_confirm(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(handoff_confirm);
/* For any thread, before its counter base is first changed. It does nothing after the first time. */
void handoff_take(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(handoff_take);
