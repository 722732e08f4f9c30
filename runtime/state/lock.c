#include "state/lock.h"

#include "system/system_call.h"

/* One or two seconds. It only ends a wait for a thread that a debugger has stopped. */
#define LONGEST_DRAIN_CYCLES (1UL << 32)

static void count_out(struct runtime_process *process)
{
    /* The release pairs with the acquire in process_await_others_calls(). */
    __atomic_fetch_sub(&process->threads_holding_signals, 1, __ATOMIC_RELEASE);
}

static struct held_signals hold_signals(struct runtime_process *process, bool may_call_kernel)
{
    struct held_signals held = {0};

    if (!may_call_kernel || process->control.makes_no_calls)
        return held;
    /* Both pair with the fence in process_await_others_calls(): either that sees the count, or this the flag.
     */
    __atomic_fetch_add(&process->threads_holding_signals, 1, __ATOMIC_SEQ_CST);
    held.are_blocked = !__atomic_load_n(&process->control.makes_no_calls, __ATOMIC_SEQ_CST);
    if (held.are_blocked)
        system_block_signals(&held.before);
    else
        count_out(process);
    return held;
}

struct held_signals process_hold_signals(struct runtime_process *process)
{
    return hold_signals(process, process->request->session);
}

void process_release_signals(struct runtime_process *process, struct held_signals held)
{
    if (!held.are_blocked)
        return;
    system_restore_signals(&held.before);
    count_out(process);
}

void process_await_others_calls(const struct runtime_process *process)
{
    uint64_t start = 0;

    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    /* A dormant process has no such thread, and must not even read the cycle counter. */
    while (__atomic_load_n(&process->threads_holding_signals, __ATOMIC_ACQUIRE) > 0 &&
           !process->has_no_cycle_counter) {
        start = start ? start : arch_cycles();
        if (arch_cycles() - start > LONGEST_DRAIN_CYCLES)
            return;
        arch_spin_hint();
    }
}

static struct held_signals take_lock(struct runtime_process *process, bool may_call_kernel)
{
    if (process_is_locked_by_caller(process))
        return (struct held_signals){.was_locked = true};
    struct held_signals held = hold_signals(process, may_call_kernel);

    for (unsigned round = 0;; round++) {
        const char *none = NULL;

        /* The acquire pairs with the release in process_unlock(). */
        if (__atomic_compare_exchange_n(&process->lock, &none, thread_pointer(), false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            break;
        if (held.are_blocked)
            system_back_off(round);
        else
            arch_spin_hint();
    }
    return held;
}

struct held_signals process_lock(struct runtime_process *process)
{
    return take_lock(process, process->request->session);
}

struct held_signals process_lock_blocking_signals(struct runtime_process *process)
{
    return take_lock(process, true);
}

void process_unlock(struct runtime_process *process, struct held_signals held)
{
    /* The release pairs with the acquire in take_lock(). */
    if (!held.was_locked)
        __atomic_store_n(&process->lock, NULL, __ATOMIC_RELEASE);
    process_release_signals(process, held);
}
