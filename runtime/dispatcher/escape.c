#include "dispatcher/escape.h"

#include "arena/arena.h"
#include "dispatcher/tables.h"
#include "state/arena_access.h"
#include "system/system_call.h"

/* A vfork child escapes alone. It is about to exec or end, and its parent's twins are none of its business.
 */
void escape_at(struct translated_thread *thread, uintptr_t address, enum escape_reason reason)
{
    const struct runtime_process *process = &translated.runtime;

    thread->context.state.pc = address;
    if (!thread->context.escapes && reason && is_vfork_child(thread) && arena_of(process))
        arena_count_loss(process, ARENA_LOST_CHILDREN);
    thread->context.escapes = true;
    /* The exchange only picks the thread that gives the reason. */
    if (is_vfork_child(thread) || __atomic_exchange_n(&translated.is_escaping, true, __ATOMIC_SEQ_CST))
        return;
    if (reason && arena_of(process)) {
        arena_header(process)->escaped_at = arch_cycles();
        arena_header(process)->escape_reason = reason;
    }
    tables_watch_all_calls();
    tables_forget_landings();
}

bool escape_is_due(void)
{
    return *(volatile bool *)&translated.is_escaping || !gate_is_raised(this_gate) ||
           *(volatile uint32_t *)&translated.mailbox->is_closed;
}

/* The program may have replaced a handler since it escaped. */
static void restore_handlers(const struct signal_actions *actions)
{
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        struct signal_action installed;

        if (!actions->of[number].handler ||
            SYSTEM_CALL(rt_sigaction, number, NULL, &installed, sizeof installed.mask) != 0)
            continue;
        if (installed.handler == (uintptr_t)machine_signal_entry)
            SYSTEM_CALL(rt_sigaction, number, &actions->of[number], NULL, sizeof installed.mask);
    }
}

void escape_before_filter(struct translated_thread *thread)
{
    if (is_vfork_child(thread) || translated.translated_threads == 1)
        return;
    dispatcher_lock();
    restore_handlers(thread->actions);
    translated.runtime.control.makes_no_calls = 1;
    dispatcher_unlock();
}

/* The tables stay, and so does the dispatcher's code, since OpenMP may still hold the address of a stub. */
static void release_memory(void)
{
    uint32_t count = translated.module_count;

    translated.module_count = 0;
    for (uint32_t i = 0; i < count; i++)
        SYSTEM_CALL(munmap, translated.modules[i].view, translated.modules[i].shape.size);
    SYSTEM_CALL(munmap, geometry_scratch_start(&translated.runtime.geometry),
                translated.runtime.geometry.scratch_bytes);
    if (arena_of(&translated.runtime))
        arena_drop(&translated.runtime);
    SYSTEM_CALL(madvise, DISPATCH_AREA, DISPATCH_AREA_BYTES, MADV_DONTNEED);
}

void escape_finish(struct translated_thread *thread)
{
    machine_set_counter_base(&thread->context, (uintptr_t)thread->context.home_words);
    if (thread->is_counted_out)
        return;
    thread->is_counted_out = true;
    if (is_vfork_child(thread)) {
        restore_handlers(thread->actions);
        return;
    }
    /* Pairs with the same in the other threads: the last sees that none of them uses a twin or a set. */
    if (__atomic_sub_fetch(&translated.translated_threads, 1, __ATOMIC_ACQ_REL) == 0 &&
        !translated.runtime.control.makes_no_calls) {
        restore_handlers(thread->actions);
        release_memory();
    }
}
