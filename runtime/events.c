/* The calls from the program that are not markers. */
#include "thread.h"

bool events_route(void)
{
    struct visit visit;

    return visit_start(&visit, (uintptr_t)&visit) ? visit_finish(&visit) : visit_abandon(&visit);
}

/* The child may have switched sets, which changed only its own GS base. The end of the visit sets it anew. */
static void forget_segment(const struct process *process, struct thread *thread)
{
    thread->slot = 0;
    thread->segment_is_slot = inheritance_owns_segment(process);
}

/* The count guards no other memory. */
static void count_vforks(struct process *process, enum runtime_event event, long result)
{
    if (event == EVENT_VFORKS)
        __atomic_fetch_add(&process->vforks, 1, __ATOMIC_RELAXED);
    else if (event == EVENT_VFORKED && result != 0)
        __atomic_fetch_sub(&process->vforks, 1, __ATOMIC_RELAXED);
}

static void handle_for_thread(struct process *process, struct thread *thread, enum runtime_event event,
                              struct saved_registers *registers)
{
    if (event == EVENT_STARTS_THREAD)
        inheritance_offer_to_new_thread(process, thread, (const uintptr_t *)registers->arguments[0]);
    else if (event == EVENT_STARTED_THREAD)
        inheritance_hand_to_new_thread(process, thread);
    else if (event == EVENT_STARTS_TEAM && process->has_markers)
        openmp_start_team(process, thread, registers);
    else if (event == EVENT_MAKES_TASK)
        openmp_make_task(process, thread, registers);
    else if (event == EVENT_VFORKED && thread_is_armed(thread))
        forget_segment(process, thread);
}

bool events_handle(enum runtime_event event, uintptr_t unused, uintptr_t site,
                   struct saved_registers *registers)
{
    struct process *process = this_process();
    struct thread *thread = process ? home_thread(false) : NULL;
    struct visit visit;

    (void)unused;
    (void)site;
    /* Tasks can be very short, so a dormant program makes them without a visit. */
    if (event == EVENT_MAKES_TASK && thread && this_gate < thread->quiet_below) {
        openmp_make_task(process, thread, registers);
        return false;
    }
    if (process)
        count_vforks(process, event, (int)registers->accumulator);
    if (event == EVENT_CALLS_KERNEL)
        sandbox_before_call(registers->accumulator, registers->arguments);
    if (process && !process->sees_filters &&
        (event == EVENT_FILTERS_CALLS || event == EVENT_FORBIDS_CYCLE_COUNTER))
        sandbox_enter(process, event);
    if (!visit_start(&visit, (uintptr_t)&visit))
        return visit_abandon(&visit);
    handle_for_thread(visit.process, visit.thread, event, registers);
    bool counting = visit_finish(&visit);

    /* The child starts with a copy of this word, and must ask at its first gate. */
    if (event == EVENT_CLONES && counting)
        *thread_local_word(visit.process->counting_offset) = UINT64_MAX;
    return counting;
}
