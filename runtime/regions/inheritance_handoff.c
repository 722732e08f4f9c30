#include "regions/inheritance_handoff.h"

#include "arch/arch.h"
#include "arch/asm_offsets.h"
#include "arena/counter_base.h"
#include "layout/arena.h"
#include "regions/chains.h"
#include "regions/inheritance.h"
#include "regions/inheritance_table.h"
#include "state/arena_access.h"
#include "system/thread_local.h"
#include "system/utility.h"

/* The starter reads the pthread_t after the call, when the new thread may already have freed the memory that
 * holds it. So it reads only one that lies on its own stack, at most this far above the stack pointer. */
#define NEAR_ON_STACK (64UL << 10)

/* An entry holds a thread pointer, which has 48 bits, above the 16 bits of an inheritance's number. A thread
 * that runs no annotated code never takes its entry. The slot is part of the key to keep that entry from a
 * later thread that gets the same pointer in other regions. */
static uint64_t *handoff_entry(struct runtime_process *process, uintptr_t pointer, uint32_t slot)
{
    return &process->handoffs[(hash_address(pointer) + slot) % MAX_HANDOFFS];
}

/* ---- The new thread's side ---- */

/*
 * Returns the number that was offered in the starter's set or handed off, or 0.
 *
 * The accesses are sequentially consistent, and pair with those in handoff_confirm(). That writes the handoff
 * and then clears the offer, and this reads them in the opposite order. So if the offer is gone, or is
 * already the next thread's, the handoff is seen.
 */
static uint32_t take_offered_inheritance(struct runtime_process *process, uint32_t slot)
{
    __u32 *offer = &arena_of(process)->sets[slot].offered;
    uintptr_t self = (uintptr_t)thread_pointer();
    uint64_t *handoff = handoff_entry(process, self, slot);

    for (;;) {
        uint32_t offered = __atomic_load_n(offer, __ATOMIC_SEQ_CST);
        uint64_t handed = __atomic_load_n(handoff, __ATOMIC_SEQ_CST);

        if (handed >> 16 == self) {
            __atomic_store_n(handoff, 0, __ATOMIC_SEQ_CST);
            return handed & INHERITANCE_NUMBER_BITS;
        }
        if (!offered ||
            __atomic_compare_exchange_n(offer, &offered, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            return offered & INHERITANCE_NUMBER_BITS;
    }
}

/* Whether the set is the one that its owner is in now, or encloses that. The owner is running, so the answer
 * may be out of date. That the parents of a new set are seen relies on x86 to keep loads in order. */
static bool set_is_open(const struct arena *arena, const volatile struct arena_thread *owner, uint32_t set)
{
    uint32_t open = owner->current;

    while (open && open != set)
        open = arena->sets[open].parent;
    return open != 0;
}

/* For a thread that plain code started: opens an inheritance for each of the starter's regions in `slot` that
 * is still open and has none. Returns the innermost. */
static uint32_t inheritance_of_open_set(struct runtime_process *process, const struct runtime_thread *thread,
                                        const struct arena_thread *starter, uint32_t slot)
{
    struct arena_set *set = &arena_of(process)->sets[slot];

    if (slot == starter->inherited_set)
        return starter->inheritance;
    if (!set->parent)
        return 0;
    uint32_t parent = set->is_inherited ? 0 : inheritance_of_open_set(process, thread, starter, set->parent);

    if (set->sample || !set_is_open(arena_of(process), starter, slot))
        return parent;
    __u16 known = 0;
    uint32_t number = inheritance_open(
        process, parent, set->is_inherited ? region_of_chain(chain_of_set(process, slot)) : set->region);

    /* The release publishes the inheritance to take_inheritance_of_set(). The acquire pairs with the same
     * release in another new thread that came first, whose inheritance this one then shares. */
    if (!number || __atomic_compare_exchange_n(&set->inheritance, &known, number, false, __ATOMIC_ACQ_REL,
                                               __ATOMIC_ACQUIRE))
        return number ? number : parent;
    inheritance_close(process, thread, number);
    return known;
}

void handoff_take(struct runtime_process *process, struct runtime_thread *thread)
{
    if (thread->knows_inheritance || !counter_base_is_ours(process))
        return;
    uintptr_t base = arch_counter_base();
    uint32_t slot = counter_base_slot(process, base);
    uint32_t owner = slot ? arena_of(process)->sets[slot].owner : 0;
    struct arena_thread *starter = owner ? &arena_of(process)->threads[owner - 1] : NULL;

    thread->knows_inheritance = true;
    thread->base_selects_slot = slot != 0;
    thread->inheritance = starter ? take_offered_inheritance(process, slot) : slot ? 0 : (uint32_t)base;
    if (starter && !thread->inheritance)
        thread->inheritance = inheritance_of_open_set(process, thread, starter, slot);
    thread->idle_base = process->base_may_hold_number ? thread->inheritance : 0;
    thread->inheritances_closed = process->inheritances_closed;
    inheritance_refresh(process, thread);
}

/* ---- The starter's side ---- */

/* Gives each open region an inheritance, unless it has one. Returns the innermost. Regions beyond
 * THREAD_OWN_DEPTH get none. That is a loss, unless they only repeat regions that are open further out. */
static uint32_t open_own_inheritances(struct runtime_process *process, struct runtime_thread *thread)
{
    uint32_t own_depth = thread->control.depth < THREAD_OWN_DEPTH ? thread->control.depth : THREAD_OWN_DEPTH;
    uint32_t number = thread->inheritance;

    for (uint32_t depth = 0; depth < own_depth; depth++) {
        if (!(thread->open[depth].origin & ORIGIN_HAS_INHERITANCE))
            inheritance_note_own(thread, depth,
                                 inheritance_open(process, number, thread->open[depth].region));
        number = thread->own_inheritances[depth] ? thread->own_inheritances[depth] : number;
    }
    if (own_depth < thread->control.depth &&
        inheritance_chain_of_thread(process, thread, own_depth) !=
            inheritance_chain_of_thread(process, thread, thread->control.depth))
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    return number;
}

void handoff_offer(struct runtime_process *process, struct runtime_thread *thread, const uintptr_t *handle)
{
    if (!counter_base_is_ours(process))
        return;
    uint32_t number = open_own_inheritances(process, thread);

    if (number && !process->base_may_hold_number && !thread->slot && process->armed)
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    thread->idle_base = process->base_may_hold_number ? number : 0;
    if (!thread->base_selects_slot)
        arch_set_counter_base(thread->idle_base);
    thread->new_handle =
        (uintptr_t)handle - (uintptr_t)__builtin_frame_address(0) < NEAR_ON_STACK ? handle : NULL;
    thread->offered_slot = thread->slot;
    /* The offer has a serial number, so that a thread that has read an earlier one cannot take this one. The
     * store pairs with the loads in take_offered_inheritance(). */
    if (thread->slot)
        __atomic_store_n(&arena_of(process)->sets[thread->slot].offered,
                         number ? ++thread->offers_made << 16 | number : 0, __ATOMIC_SEQ_CST);
}

void handoff_confirm(struct runtime_process *process, struct runtime_thread *thread)
{
    const uintptr_t *handle = thread->new_handle;
    __u32 *offer =
        handle && thread->offered_slot ? &arena_of(process)->sets[thread->offered_slot].offered : NULL;
    uint32_t offered = offer ? *offer : 0;

    thread->new_handle = NULL;
    if (!offered)
        return;
    uintptr_t new_pointer = *handle - arch_pthread_offset();
    uint64_t *handoff = handoff_entry(process, new_pointer, thread->offered_slot);

    /* These pair with take_offered_inheritance(). If the new thread has taken the offer meanwhile, the
     * handoff is withdrawn. */
    __atomic_store_n(handoff, new_pointer << 16 | (offered & INHERITANCE_NUMBER_BITS), __ATOMIC_SEQ_CST);
    if (!__atomic_exchange_n(offer, 0, __ATOMIC_SEQ_CST))
        __atomic_store_n(handoff, 0, __ATOMIC_SEQ_CST);
}
