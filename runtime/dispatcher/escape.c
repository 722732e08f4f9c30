#include "dispatcher/escape.h"

#include "arena/arena.h"
#include "dispatcher/actions.h"
#include "dispatcher/recall.h"
#include "dispatcher/tables.h"
#include "state/arena_access.h"
#include "system/system_call.h"

/* About a second in which no thread comes. Only one that blocks the recall, or is in vfork(), takes so long.
 */
#define MOST_IDLE_NAPS 1000

/* A vfork child escapes alone. It is about to exec or end, and its parent's twins are none of its business.
 */
void escape_at(struct translated_thread *thread, uintptr_t address, enum escape_reason reason)
{
    const struct runtime_process *process = &translated.runtime;

    if (!gate_is_raised(this_gate))
        reason = ESCAPE_NONE;
    else if (mailbox_is_closed(translated.mailbox))
        reason = ESCAPE_NO_TRANSLATOR;
    thread->context.state.pc = address;
    if (!thread->context.escapes && reason && is_vfork_child(thread) && arena_of(process))
        arena_count_loss(process, ARENA_LOST_CHILDREN);
    thread->context.escapes = true;
    thread->leaves_last |= reason == ESCAPE_SANDBOX;
    /* The exchange picks the thread that leads, and pairs with the store in recall_allow(). */
    if (is_vfork_child(thread) || __atomic_exchange_n(&translated.is_escaping, true, __ATOMIC_SEQ_CST))
        return;
    thread->leads_escape = thread->leaves_last = true;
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
           mailbox_is_closed(translated.mailbox);
}

/* The dispatcher's code stays, since OpenMP may still hold the address of a stub. */
static void release_memory(void)
{
    uint32_t count = translated.module_count;

    translated.module_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (translated.modules[i].view)
            SYSTEM_CALL(munmap, translated.modules[i].view, translated.modules[i].shape.size);
    }
    SYSTEM_CALL(munmap, geometry_scratch_start(&translated.runtime.geometry),
                translated.runtime.geometry.scratch_bytes);
    if (arena_of(&translated.runtime))
        arena_drop(&translated.runtime);
    if (translated.runtime.arena_base)
        SYSTEM_CALL(munmap, translated.runtime.arena_base, PAGE_BYTES);
    SYSTEM_CALL(munmap, DISPATCH_AREA, DISPATCH_AREA_BYTES);
}

/* Pairs with the decrements: at 0, no thread uses a twin or a set. */
static uint32_t count_in_twins(void)
{
    return __atomic_load_n(&translated.translated_threads, __ATOMIC_ACQUIRE);
}

/* Those that have left their twins, but have system calls of the dispatcher's still to make. */
static uint32_t count_leaving(void)
{
    uint32_t count = 0;

    for (const volatile struct translated_thread *other = translated.threads; other; other = other->next)
        count += other->is_in_use && other->is_counted_out && !other->leaves_last && !other->context.has_left;
    return count;
}

static bool await_none(uint32_t (*count)(void))
{
    uint32_t left = count();

    for (unsigned idle = 0; left && idle < MOST_IDLE_NAPS;) {
        uint32_t before = left;

        dispatcher_nap();
        left = count();
        idle = left == before ? idle + 1 : 0;
    }
    return !left;
}

/* A thread that has not come keeps its twins. It leaves later, without a system call. */
static void lead_escape(struct translated_thread *thread)
{
    if (count_in_twins())
        recall_others(thread);
    bool have_all_come = await_none(count_in_twins);

    if (have_all_come)
        release_memory();
    else
        recall_withdraw(thread);
    actions_restore(thread->actions, ALL_SIGNALS);
    translated.runtime.control.makes_no_calls = 1;
    /* Pairs with the acquire in has_escaped(). */
    __atomic_store_n(&translated.has_escaped, 1, __ATOMIC_RELEASE);
    SYSTEM_CALL(futex, &translated.has_escaped, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static bool has_escaped(void)
{
    return __atomic_load_n(&translated.has_escaped, __ATOMIC_ACQUIRE);
}

static void await_all_threads(struct translated_thread *thread)
{
    if (thread->leads_escape)
        lead_escape(thread);
    while (!has_escaped())
        SYSTEM_CALL(futex, &translated.has_escaped, FUTEX_WAIT_PRIVATE, 0);
    if (thread->leaves_last)
        await_none(count_leaving);
}

void escape_finish(struct translated_thread *thread)
{
    machine_set_counter_base(&thread->context, (uintptr_t)thread->context.home_words);
    if (thread->is_counted_out)
        return;
    thread->is_counted_out = true;
    if (!is_vfork_child(thread) && !has_escaped()) {
        thread_block_signals(thread);
        recall_forbid(thread);
        __atomic_fetch_sub(&translated.translated_threads, 1, __ATOMIC_RELEASE);
        await_all_threads(thread);
    }
    /* A child that shares only memory has handlers of its own. */
    actions_restore(thread->actions, ALL_SIGNALS);
}
