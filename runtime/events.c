/* The calls from the program that are not markers. */
#include "thread.h"

bool events_route(void)
{
    struct visit visit;

    return visit_start(&visit, (uintptr_t)&visit) ? visit_finish(&visit) : visit_abandon(&visit);
}

static void handle_for_thread(struct visit *visit, enum runtime_event event, uintptr_t function)
{
    struct process *process = visit->process;
    struct thread *thread = visit->thread;

    if (event == EVENT_STARTS_THREAD)
        loan_offer_to_new_thread(process, thread);
    else if (event == EVENT_STARTS_TEAM)
        loan_offer_to_team(process, thread, function);
    else if (event == EVENT_JOINS_TEAM && loan_take_from_team(process, thread, function) &&
             thread_is_armed(thread))
        context_find_all(thread);
}

bool events_handle(enum runtime_event event, uintptr_t function, uintptr_t site,
                   const struct saved_registers *registers)
{
    struct process *process = this_process();
    struct visit visit;

    (void)site;
    if (event == EVENT_CALLS_KERNEL)
        sandbox_before_call(registers->accumulator, registers->arguments);
    if (process && !process->sees_filters && (event == EVENT_FILTERS_CALLS || event == EVENT_FORBIDS_CLOCK))
        sandbox_enter(process, event);
    if (!visit_start(&visit, (uintptr_t)&visit))
        return visit_abandon(&visit);
    handle_for_thread(&visit, event, function);
    bool counting = visit_finish(&visit);

    /* The child starts with a copy of this word, and must ask at its first gate. */
    if (event == EVENT_CLONES && counting)
        *thread_local_word(visit.process->counting_offset) = UINT64_MAX;
    return counting;
}
