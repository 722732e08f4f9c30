#include "calls/sandbox.h"

#include "arena/reserve.h"
#include "calls/runtime_call.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "lifecycle/arming.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "system/proc.h"
#include "system/seccomp_filter.h"
#include "threads/thread_pool.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

static void prepare_for_filter(struct runtime_process *process)
{
    /* An earlier filter may forbid reading files. */
    uint64_t mapped_kilobytes =
        process_may_read_proc(process) ? proc_number("/proc/self/status", "VmSize:") : 0;

    if (process_prepare(process) != CONTROL_OK)
        return;
    reserve_for_tight_filter(process, mapped_kilobytes * 1024);
    thread_pool_reserve(process, process->mapped.reserved_set_count);
}

/* Several threads may install filters at once. The lock holds the others up until the first has prepared. */
static void before_filter(struct runtime_process *process)
{
    if (process->control.makes_no_calls)
        return;
    struct held_signals held = process_lock(process);

    /* Under an earlier filter, only a collector can tell whether the calls that make an arena are safe. So
     * this goes ahead only if there is an arena already, or no filter yet. */
    if (!process->control.makes_no_calls &&
        (arena_of(process) || (process_may_read_proc(process) && proc_filter_count() == 0))) {
        prepare_for_filter(process);
        process->control.makes_no_calls = 1;
    }
    process_unlock(process, held);
}

static void before_losing_cycle_counter(struct runtime_process *process)
{
    process->control.failure = CONTROL_SANDBOXED;
    if (process->armed)
        arena_count_loss(process, ARENA_LOST_CYCLE_COUNTER);
    process->has_no_cycle_counter = true;
    process->armed = false;
    process->control.makes_no_calls = 1;
}

void sandbox_enter(struct runtime_process *process, enum runtime_event event)
{
    /* A request that is waiting is followed first, while the calls for that are still allowed. */
    runtime_call_route();
    if (event == EVENT_FORBIDS_CYCLE_COUNTER)
        before_losing_cycle_counter(process);
    else if (!process_is_locked_by_caller(process))
        before_filter(process);
    if (process->control.makes_no_calls && !process_is_locked_by_caller(process))
        process_await_others_calls(process);
    runtime_call_route();
}

/* libseccomp tries both modes with bad arguments, to see what the kernel has. Those calls install nothing.
 * Strict mode also forbids the cycle counter. */
void sandbox_before_call(long number, const long *arguments)
{
    struct runtime_process *process = this_process();
    const struct sock_fprog *filter = (const struct sock_fprog *)arguments[2];
    int first = (int)arguments[0];
    int second = (int)arguments[1];
    bool is_prctl = number == SYS_prctl;
    bool is_strict = is_prctl ? first == PR_SET_SECCOMP && second == SECCOMP_MODE_STRICT
                              : first == SECCOMP_SET_MODE_STRICT && second == 0;
    bool is_filter = is_prctl ? first == PR_SET_SECCOMP && second == SECCOMP_MODE_FILTER
                              : first == SECCOMP_SET_MODE_FILTER;

    if (!process || (!is_prctl && number != SYS_seccomp))
        return;
    if (is_strict || (is_prctl && first == PR_SET_TSC && second == PR_TSC_SIGSEGV))
        sandbox_enter(process, EVENT_FORBIDS_CYCLE_COUNTER);
    if (!is_filter || !filter || !filter->filter)
        return;
    if (!filter_allows_counting(filter, process->launch_page != NULL))
        sandbox_enter(process, EVENT_FILTERS_CALLS);
    process->keeps_arena |= !filter_allows_release(filter);
}
