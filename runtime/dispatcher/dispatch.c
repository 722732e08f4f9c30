#include "dispatcher/dispatch.h"

#include "dispatcher/children.h"
#include "dispatcher/enter.h"
#include "dispatcher/escape.h"
#include "dispatcher/sets.h"
#include "dispatcher/signals.h"
#include "dispatcher/system_calls.h"

/* A thread that comes from a twin is between two functions, or at a call, so it can change its set or escape.
 */
static void come_from_twin(struct translated_thread *thread)
{
    static const uint8_t kinds[] = {[VECTOR_RETURN] = ENTRY_RETURN,
                                    [VECTOR_JUMP] = ENTRY_JUMP,
                                    [VECTOR_DIRECT] = ENTRY_DIRECT,
                                    [VECTOR_CALL] = ENTRY_CALL};
    struct twin_arrival arrival = machine_arrive(&thread->context);
    int vector = thread->context.reason;
    bool counts = !escape_is_due();

    thread->context.state.pc = arrival.resume;
    if (counts && vector >= VECTOR_HOOK)
        counts = sets_serve_hook(thread, vector - VECTOR_HOOK, arrival.address);
    else if (vector >= VECTOR_HOOK)
        machine_skip_hook(&thread->context.state, vector - VECTOR_HOOK);
    else if (counts && vector != VECTOR_SYSTEM_CALL && sets_are_stale(thread))
        counts = sets_catch_up(thread);

    if (!counts)
        escape_at(thread, arrival.address, escape_is_due() ? ESCAPE_NONE : ESCAPE_MEMORY);
    else if (vector < VECTOR_SYSTEM_CALL)
        enter_twin(thread, arrival.address, kinds[vector]);
    else if (vector == VECTOR_SYSTEM_CALL && !thread->has_signal)
        system_calls_serve(thread, arrival.address);
}

void dispatch(struct translated_thread *thread)
{
    struct thread_context *context = &thread->context;

    if (context->reason == REASON_STARTED)
        machine_set_counter_base(context, (uintptr_t)context->home_words);
    if (thread->is_in_exec)
        children_cancel_exec(thread);
    if (context->reason == REASON_STARTED)
        children_start(thread);
    else if (context->reason != REASON_SIGNAL)
        come_from_twin(thread);
    context->reason = REASON_SIGNAL;
    /* From here on, a new signal makes the way out come back. */
    context->is_interrupted = false;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (thread->has_signal && thread->is_in_exec)
        children_cancel_exec(thread);
    if (thread->has_signal)
        signals_deliver(thread);
    context->on_signal_stack =
        *state_stack_pointer(&context->state) - thread->signal_stack < thread->signal_stack_size;
    if (thread->context.escapes)
        escape_finish(thread);
}
