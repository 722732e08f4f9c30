#include "calls/events.h"

#include "arena/counter_base.h"
#include "calls/counting.h"
#include "calls/runtime_call.h"
#include "calls/sandbox.h"
#include "regions/inheritance_handoff.h"
#include "regions/openmp.h"
#include "state/process.h"
#include "state/this_thread.h"
#include "state/thread.h"
#include "system/thread_local.h"

/* A vfork child may have changed slots, in the state that it shares with its parent but only in its own
 * counter base. This makes runtime_call_finish() set the base anew. */
static void forget_counter_base(const struct runtime_process *process, struct runtime_thread *thread)
{
    thread->slot = 0;
    thread->base_selects_slot = counter_base_is_ours(process);
}

/* EVENT_VFORKED comes in the child too, where the result is 0. The count orders nothing: it only matters to
 * the thread that changed it, and to its child. */
static void count_vforks(struct runtime_process *process, enum runtime_event event, long result)
{
    if (event == EVENT_VFORKS)
        __atomic_fetch_add(&process->vforks, 1, __ATOMIC_RELAXED);
    else if (event == EVENT_VFORKED && result != 0)
        __atomic_fetch_sub(&process->vforks, 1, __ATOMIC_RELAXED);
}

static void handle_for_thread(struct runtime_process *process, struct runtime_thread *thread,
                              enum runtime_event event, struct saved_registers *registers)
{
    if (event == EVENT_STARTS_THREAD)
        handoff_offer(process, thread, (const uintptr_t *)*arch_saved_argument(registers, 0));
    else if (event == EVENT_STARTED_THREAD)
        handoff_confirm(process, thread);
    else if (event == EVENT_STARTS_TEAM && process->has_markers)
        openmp_start_team(process, thread, registers);
    else if (event == EVENT_MAKES_TASK)
        openmp_make_task(process, thread, registers);
    else if (event == EVENT_VFORKED && thread_is_armed(thread))
        forget_counter_base(process, thread);
}

bool events_handle(enum runtime_event event, uintptr_t unused, uintptr_t return_address,
                   struct saved_registers *registers)
{
    struct runtime_process *process = this_process();
    struct runtime_thread *thread = process ? this_thread() : NULL;
    struct runtime_call call;

    (void)unused;
    (void)return_address;
    /* Tasks can be very short, so a dormant program makes them without a full runtime call. */
    if (event == EVENT_MAKES_TASK && thread && this_gate < thread->dormant_below) {
        openmp_make_task(process, thread, registers);
        return false;
    }
    if (process)
        count_vforks(process, event, (int)arch_saved_result(registers));
    if (event == EVENT_CALLS_KERNEL)
        sandbox_before_call(arch_saved_system_call_number(registers),
                            arch_saved_system_call_arguments(registers));
    if (process && !process->sees_filters &&
        (event == EVENT_FILTERS_CALLS || event == EVENT_FORBIDS_CYCLE_COUNTER))
        sandbox_enter(process, event);
    if (!runtime_call_start(&call, (uintptr_t)&call))
        return runtime_call_abandon(&call);
    handle_for_thread(call.process, call.thread, event, registers);
    bool counting = runtime_call_finish(&call);

    /* The child starts with a copy of this word, and must call the runtime at its first gate. */
    if (event == EVENT_CLONES && counting)
        *thread_local_word(call.process->counting_offset) = NO_GATE;
    return counting;
}
