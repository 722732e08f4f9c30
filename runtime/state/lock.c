#include "state/lock.h"

#include "system/system_call.h"

static struct held_signals hold_signals(bool may_call_kernel)
{
    struct held_signals held = {.are_blocked = may_call_kernel};

    if (held.are_blocked)
        system_block_signals(&held.before);
    return held;
}

struct held_signals process_hold_signals(const struct runtime_process *process)
{
    return hold_signals(process->request->session && !process->control.makes_no_calls);
}

void process_release_signals(struct held_signals held)
{
    if (held.are_blocked)
        system_restore_signals(&held.before);
}

static struct held_signals take_lock(struct runtime_process *process, bool may_call_kernel)
{
    if (process_is_locked_by_caller(process))
        return (struct held_signals){.was_locked = true};
    struct held_signals held = hold_signals(may_call_kernel && !process->control.makes_no_calls);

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
    process_release_signals(held);
}
