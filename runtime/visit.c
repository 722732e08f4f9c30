/* What every call of the runtime does: catch up with the collector, and then tell the gates where to go. */
#include "thread.h"

#include <immintrin.h>

#define GATE_SEMAPHORE_BITS 0xffffffffUL
#define NO_GATE UINT64_MAX

/* Holds for as long as the gate does not change. A thread that is not counting ignores the semaphore. */
MARKER_STEP void visit_direct_gates(const struct process *process, uint64_t gate, bool counting)
{
    if (!process->counting_offset)
        return;
    *thread_local_word(process->counting_offset) = counting && !process->doubted_heartbeat ? gate : NO_GATE;
    *thread_local_word(process->idle_offset) = counting ? 0 : gate | GATE_SEMAPHORE_BITS;
}

/* Returns false if the child cannot leave yet: the fork came in a signal handler that interrupted a visit. */
static bool notice_fork(struct process *process)
{
    struct thread *thread = home_thread(false);

    if (!thread || (!thread->busy && !thread->in_clock)) {
        process_leave_parent(process, thread);
        return true;
    }
    if (inheritance_owns_segment(process))
        _writegsbase_u64(0);
    return false;
}

static bool must_leave_to_parent(struct visit *visit, uint32_t session)
{
    visit->thread = home_thread(false);
    return session != (visit->thread ? visit->thread->session : 0) && thread_is_vfork_child(visit->process);
}

bool visit_start(struct visit *visit, uintptr_t frame)
{
    struct process *process = visit->process = this_process();

    visit->thread = NULL;
    if (!process)
        return false;
    arena_heed_new_filter(process);
    if ((process->unforked && !*process->unforked && !notice_fork(process)) ||
        process->lock == thread_pointer())
        return false;
    visit->gate = this_gate;
    uint32_t session = process->request->session ? collector_session(process, visit->gate) : 0;

    if (process->vforks && must_leave_to_parent(visit, session))
        return false;
    struct thread *thread = visit->thread = home_thread(true);

    if (!thread) {
        visit_direct_gates(process, visit->gate, false);
        return false;
    }
    /* A visit in this very frame was cut short by a longjmp out of a handler. One in any other may only have
     * been interrupted, since a handler's own stack can be anywhere. */
    if (thread->busy && thread->busy != frame)
        return false;
    thread->busy = frame;
    thread->quiet_below = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *thread_local_word(process->control.thread_word_offset) = (uintptr_t)thread;
    inheritance_take(process, thread);
    bool inherits_less = thread->inheritance && thread->inheritances_closed != process->inheritances_closed &&
                         inheritance_refresh(process, thread);

    if (thread->session != session ? thread_follow(thread, session)
                                   : inherits_less && thread_is_armed(thread)) {
        inheritance_leave_sets(process, thread);
        context_find_all(thread);
    }
    visit->now = 0;
    visit->burst = process->request->burst;
    return true;
}

static uint32_t choose_slot(const struct visit *visit)
{
    struct process *process = visit->process;
    struct thread *thread = visit->thread;

    if (!context_is_counted(process, thread, thread->control.set))
        return 0;
    if (!process->request->in_bursts)
        return context_slot_at(thread, thread->control.depth);
    return visit->burst ? set_sample(process, thread->control.set, visit->burst) : 0;
}

/* The twins that called this one leave no flow half counted, since their calls count as ways out. */
MARKER_STEP void visit_select_counters(const struct process *process, struct thread *thread, uint32_t slot,
                                       uint64_t gate)
{
    if (slot && slot != thread->slot) {
        /* A signal handler is counted there from the next instruction on, and its trace must follow. */
        if (thread->trace.is_wanted)
            tracing_pause(process, thread);
        _writegsbase_u64((uintptr_t)arena_slot(process, slot) + SET_COUNTERS_OFFSET -
                         process->geometry.origin);
    } else if (!slot && thread->segment_is_slot) {
        _writegsbase_u64(thread->idle_segment);
    }
    thread->segment_is_slot = slot != 0;
    thread->slot = slot;
    if (slot) {
        *arena_check_word(process, slot) = gate;
        /* A loan that closed a moment ago may have cleared the word before that store. */
        if (thread->inheritance && inheritance_is_stale(process, thread))
            *arena_check_word(process, slot) = 0;
    }
    if (thread->trace.is_wanted)
        tracing_pause(process, thread);
}

static bool is_steady(const struct visit *visit)
{
    return thread_is_armed(visit->thread) && !visit->process->doubted_heartbeat &&
           visit->process->request->every <= 1;
}

bool visit_finish(struct visit *visit)
{
    struct thread *thread = visit->thread;
    uint32_t slot = 0;

    if (thread_is_armed(thread)) {
        thread->control.set = context_at(thread, thread->control.depth);
        slot = choose_slot(visit);
        uint32_t timed = slot ? slot : thread->control.set;

        if (timed != thread->record->current)
            thread_spend_time_in(thread, timed, visit_time(visit));
    }
    visit_direct_gates(visit->process, visit->gate, slot != 0);
    visit_select_counters(visit->process, thread, slot,
                          visit->process->doubted_heartbeat ? NO_GATE : visit->gate);
    thread->in_bursts = visit->process->request->in_bursts;
    thread->burst = thread->in_bursts ? visit->burst : 0;
    thread->steady_gate = is_steady(visit) ? visit->gate : 0;
    if (!thread->session && arena_of(visit->process))
        release_leave_arena(visit->process, thread, visit->gate);
    if (!thread->session) {
        thread->outside.frame = UINTPTR_MAX;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        thread->quiet_below = visit->gate | GATE_SEMAPHORE_BITS;
    }
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = 0;
    return slot && this_module.admitted;
}

bool visit_abandon(const struct visit *visit)
{
    return visit->thread && visit->thread->slot && this_module.admitted;
}
