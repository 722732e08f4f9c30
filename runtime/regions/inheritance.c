#include "regions/inheritance.h"

#include "arch/asm_offsets.h"
#include "regions/chains.h"
#include "regions/context.h"
#include "regions/inheritance_table.h"
#include "state/arena_access.h"

/* Removes and returns the inheritance that another thread has opened for this execution, or 0. */
static uint32_t take_inheritance_of_set(struct runtime_process *process, struct runtime_thread *thread,
                                        uint32_t depth)
{
    uint32_t set = thread_is_armed(thread) ? thread_open_at(thread, depth)->set : 0;
    __u16 *inheritance =
        set && set != context_at(thread, depth) ? &arena_of(process)->sets[set].inheritance : NULL;

    /* The acquire pairs with the release in inheritance_of_open_set(). */
    return inheritance && *inheritance ? __atomic_exchange_n(inheritance, 0, __ATOMIC_ACQUIRE) : 0;
}

void inheritance_end_region(struct runtime_process *process, struct runtime_thread *thread, uint32_t depth)
{
    uint32_t of_set = take_inheritance_of_set(process, thread, depth);

    if (of_set)
        inheritance_close(process, thread, of_set);
    if (thread_open_at(thread, depth)->origin & ORIGIN_HAS_INHERITANCE)
        inheritance_close(process, thread, thread->own_inheritances[depth]);
    /* The caller moves the regions above this one down. */
    for (; depth + 1 < thread->control.depth && depth + 1 < THREAD_OWN_DEPTH; depth++)
        thread->own_inheritances[depth] = thread->own_inheritances[depth + 1];
}

void inheritance_note_own(struct runtime_thread *thread, uint32_t depth, uint32_t number)
{
    thread->own_inheritances[depth] = (uint16_t)number;
    thread->open[depth].origin |= number ? ORIGIN_HAS_INHERITANCE : 0;
}

void inheritance_leave_sets(struct runtime_process *process, struct runtime_thread *thread)
{
    for (uint32_t depth = 0; depth < thread->control.depth; depth++) {
        uint32_t number = take_inheritance_of_set(process, thread, depth);

        if (number && depth < THREAD_OWN_DEPTH && !(thread->open[depth].origin & ORIGIN_HAS_INHERITANCE))
            inheritance_note_own(thread, depth, number);
        else if (number)
            inheritance_close(process, thread, number);
    }
}

bool inheritance_is_stale(const struct runtime_process *process, const struct runtime_thread *thread)
{
    /* Pairs with the addition in inheritance_close(), and puts the caller's stores to its record and its
     * check word before the load. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return thread->inheritances_closed != __atomic_load_n(&process->inheritances_closed, __ATOMIC_RELAXED);
}

bool inheritance_refresh(struct runtime_process *process, struct runtime_thread *thread)
{
    uint32_t before = thread->inherited_chain;
    uint64_t known_at = thread->inheritances_closed;

    /* Pairs with the addition in inheritance_close(): all that this count includes is seen as closed
     * below. */
    thread->inheritances_closed = __atomic_load_n(&process->inheritances_closed, __ATOMIC_ACQUIRE);
    thread->inheritance = inheritance_innermost_open(process, thread->inheritance, known_at);
    thread->inherited_chain = inheritance_chain(process, thread->inheritance);
    return thread->inherited_chain != before;
}

uint32_t inheritance_chain_of_thread(struct runtime_process *process, struct runtime_thread *thread,
                                     uint32_t depth)
{
    uint32_t first = depth;

    /* An open region that stands for a chain replaces all that is around it. */
    while (first > 0 && !region_is_chain(thread_open_at(thread, first - 1)->region))
        first--;
    uint32_t chain = first ? chain_of_region(thread_open_at(thread, first - 1)->region)
                           : inheritance_chain(process, thread->inheritance);

    for (; first < depth; first++)
        chain = chain_extend(process, chain, thread_open_at(thread, first)->region);
    return chain;
}
