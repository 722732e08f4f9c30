#include "calls/runtime_call.h"

#include "arena/sets.h"
#include "calls/counting.h"
#include "collector/status.h"
#include "lifecycle/follow.h"
#include "lifecycle/fork.h"
#include "lifecycle/release.h"
#include "lifecycle/thread_state.h"
#include "regions/context.h"
#include "regions/inheritance.h"
#include "regions/inheritance_handoff.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "state/module.h"
#include "state/this_thread.h"
#include "system/thread_local.h"
#include "threads/thread_record.h"

/* A vfork child shares its parent's state, so it leaves any change of request for the parent to follow. */
static bool must_leave_to_parent(struct runtime_call *call, uint32_t session)
{
    call->thread = this_thread();
    return session != (call->thread ? call->thread->session : 0) && thread_is_vfork_child(call->process);
}

bool runtime_call_start(struct runtime_call *call, uintptr_t frame)
{
    struct runtime_process *process = call->process = this_process();

    call->thread = NULL;
    if (!process)
        return false;
    arena_heed_new_filter(process);
    if ((process->unforked && !*process->unforked && !fork_notice(process)) ||
        process_is_locked_by_caller(process))
        return false;
    call->gate = this_gate;
    uint32_t session = process->request->session ? collector_session(process, call->gate) : 0;

    if (process->vforks && must_leave_to_parent(call, session))
        return false;
    struct runtime_thread *thread = call->thread = thread_state_find_or_create();

    if (!thread) {
        counting_set_gates(process, call->gate, false);
        return false;
    }
    /* A call in this very frame was cut short by a longjmp() out of a signal handler. One in any other frame
     * may only have been interrupted, since a handler's own stack can be anywhere. */
    if (thread->busy && thread->busy != frame)
        return false;
    thread->busy = frame;
    thread->dormant_below = 0;
    /* A signal handler sees the thread as busy before anything else changes. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    /* Libraries' entry points and the collector's BPF programs find the thread's state through this word. */
    *thread_local_word(process->control.thread_word_offset) = (uintptr_t)thread;
    handoff_take(process, thread);
    bool inherits_less = thread->inheritance && thread->inheritances_closed != process->inheritances_closed &&
                         inheritance_refresh(process, thread);

    if (thread->session != session ? thread_follow(thread, session)
                                   : inherits_less && thread_is_armed(thread)) {
        inheritance_leave_sets(process, thread);
        context_find_all(thread);
    }
    call->now = 0;
    call->burst = process->request->burst;
    return true;
}

/* The slot that the thread is to count in, or 0. */
static uint32_t choose_slot(const struct runtime_call *call)
{
    struct runtime_process *process = call->process;
    struct runtime_thread *thread = call->thread;

    if (!context_is_counted(process, thread, thread->control.set))
        return 0;
    if (!process->request->in_bursts)
        return context_slot_at(thread, thread->control.depth);
    return call->burst ? set_sample(process, thread->control.set, call->burst) : 0;
}

/* The fast path neither watches a doubted heartbeat nor draws samples. */
static bool may_use_fast_path(const struct runtime_call *call)
{
    return thread_is_armed(call->thread) && !call->process->doubted_heartbeat &&
           call->process->request->every <= 1;
}

bool runtime_call_finish(struct runtime_call *call)
{
    struct runtime_thread *thread = call->thread;
    uint32_t slot = 0;

    if (thread_is_armed(thread)) {
        thread->control.set = context_at(thread, thread->control.depth);
        slot = choose_slot(call);
        /* The time of an execution that is not counted still belongs to its context. */
        uint32_t timed = slot ? slot : thread->control.set;

        if (timed != thread->record->current)
            thread_spend_time_in(thread, timed, runtime_call_time(call));
    }
    counting_set_gates(call->process, call->gate, slot != 0);
    counting_select_slot(call->process, thread, slot,
                         call->process->doubted_heartbeat ? NO_GATE : call->gate);
    thread->in_bursts = call->process->request->in_bursts;
    thread->burst = thread->in_bursts ? call->burst : 0;
    thread->fast_gate = may_use_fast_path(call) ? call->gate : 0;
    if (!thread->session && arena_of(call->process))
        release_leave_arena(call->process, thread, call->gate);
    if (!thread->session) {
        thread->outside.frame = UINTPTR_MAX;
        /* A signal handler's marker reads `outside` as soon as `dormant_below` lets it. */
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        thread->dormant_below = call->gate | GATE_SEMAPHORE_BITS;
    }
    /* A signal handler that finds the thread no longer busy sees all of the above. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = 0;
    return slot && this_module.admitted;
}

bool runtime_call_abandon(const struct runtime_call *call)
{
    return call->thread && call->thread->slot && this_module.admitted;
}

bool runtime_call_route(void)
{
    struct runtime_call call;

    return runtime_call_start(&call, (uintptr_t)&call) ? runtime_call_finish(&call)
                                                       : runtime_call_abandon(&call);
}
