/*
 * A thread that is started inside a region borrows that region, for as long as that execution of it lasts.
 *
 * Each execution that has started a thread has a loan, whose parent is the loan of the region around it. The
 * END closes the loan, and has the borrowers call the runtime at their next check.
 *
 * All that a new thread is sure to inherit is its starter's GS base:
 * - If the starter was not counting, that is the number of the loan. So an attach can still tell later.
 * - If it was, the base selects the starter's set, which does not tell one execution from the next. Annotated
 * code then leaves the loan with that set, and once it knows the new thread, in a table.
 * - If code built without dbmbpf started the thread, it borrows the executions that are open in that set.
 */
#include "thread.h"

#include <immintrin.h>

/* In a loan's state, with its number in the bits below. */
#define INHERITANCE_OPEN (1U << 16)
#define INHERITANCE_BEING_WRITTEN (2U << 16)
#define INHERITANCE_NUMBER_BITS (INHERITANCE_NUMBERS - 1U)
#define MAX_INHERITANCE_DEPTH 64
/* A pthread_t this near above the stack pointer cannot have been freed by the new thread. */
#define NEAR_ON_STACK (64UL << 10)

static struct inheritance *inheritance_entry(struct process *process, uint32_t number)
{
    return &process->inheritances[number % MAX_INHERITANCES];
}

/* The acquire pairs with the release in try_to_open(). */
static bool inheritance_is_open(struct process *process, uint32_t number)
{
    return __atomic_load_n(&inheritance_entry(process, number)->state, __ATOMIC_ACQUIRE) ==
           (number | INHERITANCE_OPEN);
}

/* Each use of an entry gets the next of its 64 numbers, so that a closed loan stays closed. */
static uint32_t try_to_open(struct process *process, uint32_t index, uint32_t parent, uint64_t region)
{
    struct inheritance *inheritance = &process->inheritances[index];
    uint32_t state = __atomic_load_n(&inheritance->state, __ATOMIC_RELAXED);

    if (state > INHERITANCE_NUMBER_BITS ||
        !__atomic_compare_exchange_n(&inheritance->state, &state, INHERITANCE_BEING_WRITTEN, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return 0;
    uint32_t number = state ? (state + MAX_INHERITANCES) & INHERITANCE_NUMBER_BITS : index;

    inheritance->region = region;
    inheritance->parent = parent;
    inheritance->closed_before = __atomic_load_n(&process->inheritances_closed, __ATOMIC_RELAXED);
    __atomic_store_n(&inheritance->state, number | INHERITANCE_OPEN, __ATOMIC_RELEASE);
    return number;
}

/*
 * A closed loan still leads its borrowers to its parent, so another parent's entry is taken only when no
 * other is left. Entry 0 is never used. Returns 0 if all are open.
 */
static uint32_t open_inheritance(struct process *process, uint32_t parent, uint64_t region)
{
    for (uint64_t step = 0; step < 2 * MAX_INHERITANCES; step++) {
        uint32_t index = (uint32_t)((region + parent + step) % MAX_INHERITANCES);
        struct inheritance *inheritance = &process->inheritances[index];
        uint32_t number =
            index && (!inheritance->state || inheritance->parent == parent || step >= MAX_INHERITANCES)
                ? try_to_open(process, index, parent, region)
                : 0;

        if (number)
            return number;
    }
    if (process->armed)
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    return 0;
}

/* Lists the open ones of a loan and its ancestors, innermost first. Returns how many there are. */
static uint32_t list_open_inheritances(struct process *process, uint32_t number,
                                       uint16_t list[MAX_INHERITANCE_DEPTH])
{
    uint32_t count = 0;

    for (int depth = 0; number && depth < MAX_INHERITANCE_DEPTH;
         depth++, number = inheritance_entry(process, number)->parent) {
        if (inheritance_is_open(process, number))
            list[count++] = (uint16_t)number;
    }
    return count;
}

/* Numbers come round again, so it passes over loans that were opened after `inheritances_closed` was
 * `known_at`. */
static uint32_t innermost_open_inheritance(struct process *process, uint32_t number, uint64_t known_at)
{
    uint16_t list[MAX_INHERITANCE_DEPTH];
    uint32_t count = list_open_inheritances(process, number, list);

    for (uint32_t index = 0; index < count; index++) {
        if (inheritance_entry(process, list[index])->closed_before <= known_at)
            return list[index];
    }
    return 0;
}

uint32_t inheritance_chain(struct process *process, uint32_t number)
{
    uint16_t list[MAX_INHERITANCE_DEPTH];
    uint32_t chain = 0;

    for (uint32_t count = list_open_inheritances(process, number, list); count > 0; count--)
        chain = chain_extend(process, chain, inheritance_entry(process, list[count - 1])->region);
    return chain;
}

/* ---- The end of a loan ---- */

static bool descends_from(struct process *process, uint32_t number, uint32_t ancestor)
{
    for (int depth = 0; number && number != ancestor && depth < MAX_INHERITANCE_DEPTH; depth++)
        number = inheritance_entry(process, number)->parent;
    return number == ancestor;
}

static void close_inheritance(struct process *process, const struct thread *thread, uint32_t number)
{
    __atomic_store_n(&inheritance_entry(process, number)->state, number, __ATOMIC_RELAXED);
    /* Pairs with the fence in inheritance_is_stale(): a borrower sees this, or its record is seen below. */
    __atomic_fetch_add(&process->inheritances_closed, 1, __ATOMIC_SEQ_CST);
    for (uint32_t index = 0; thread_is_armed(thread) && index < arena_of(process)->header.thread_count;
         index++) {
        const volatile struct arena_thread *borrower = &arena_of(process)->threads[index];
        uint32_t slot = borrower->current;

        if (slot && descends_from(process, borrower->inheritance, number))
            *arena_check_word(process, slot) = 0;
    }
}

/* The loan that another thread has opened for this execution, which becomes this thread's to close. */
static uint32_t take_inheritance_of_set(struct process *process, struct thread *thread, uint32_t depth)
{
    uint32_t set = thread_is_armed(thread) ? thread_open_at(thread, depth)->set : 0;
    __u16 *inheritance =
        set && set != context_at(thread, depth) ? &arena_of(process)->sets[set].inheritance : NULL;

    /* The acquire pairs with the release in inheritance_of_open_set(). */
    return inheritance && *inheritance ? __atomic_exchange_n(inheritance, 0, __ATOMIC_ACQUIRE) : 0;
}

void inheritance_end_region(struct process *process, struct thread *thread, uint32_t depth)
{
    uint32_t of_set = take_inheritance_of_set(process, thread, depth);

    if (of_set)
        close_inheritance(process, thread, of_set);
    if (thread_open_at(thread, depth)->origin & ORIGIN_LENT)
        close_inheritance(process, thread, thread->lent[depth]);
    for (; depth + 1 < thread->control.depth && depth + 1 < THREAD_OWN_DEPTH; depth++)
        thread->lent[depth] = thread->lent[depth + 1];
}

static void note_lent(struct thread *thread, uint32_t depth, uint32_t number)
{
    thread->lent[depth] = (uint16_t)number;
    thread->open[depth].origin |= number ? ORIGIN_LENT : 0;
}

void inheritance_leave_sets(struct process *process, struct thread *thread)
{
    for (uint32_t depth = 0; depth < thread->control.depth; depth++) {
        uint32_t number = take_inheritance_of_set(process, thread, depth);

        if (number && depth < THREAD_OWN_DEPTH && !(thread->open[depth].origin & ORIGIN_LENT))
            note_lent(thread, depth, number);
        else if (number)
            close_inheritance(process, thread, number);
    }
}

bool inheritance_is_stale(const struct process *process, const struct thread *thread)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return thread->inheritances_closed != __atomic_load_n(&process->inheritances_closed, __ATOMIC_RELAXED);
}

bool inheritance_refresh(struct process *process, struct thread *thread)
{
    uint32_t before = thread->inherited_chain;
    uint64_t known_at = thread->inheritances_closed;

    /* Pairs with the addition in close_inheritance(). */
    thread->inheritances_closed = __atomic_load_n(&process->inheritances_closed, __ATOMIC_ACQUIRE);
    thread->inheritance = innermost_open_inheritance(process, thread->inheritance, known_at);
    thread->inherited_chain = inheritance_chain(process, thread->inheritance);
    return thread->inherited_chain != before;
}

/* ---- The new thread's side ---- */

bool inheritance_owns_segment(const struct process *process)
{
    if (!process->has_fsgsbase || process->uses_counter_base)
        return false;
    uintptr_t base = _readgsbase_u64();

    return base <= INHERITANCE_NUMBER_BITS || arena_slot_of(process, base);
}

/* A thread that runs no annotated code never takes its entry. The slot keeps that from a later thread that
 * gets the same pointer in other regions. */
static uint64_t *handoff_of(struct process *process, uintptr_t pointer, uint32_t slot)
{
    return &process->handoffs[((pointer * 0x9e3779b97f4a7c15 >> 32) + slot) % MAX_HANDOFFS];
}

/* The sequentially consistent accesses pair with those in inheritance_hand_to_new_thread(). Returns 0 if
 * there is none. */
static uint32_t take_offered_inheritance(struct process *process, uint32_t slot)
{
    __u32 *offer = &arena_of(process)->sets[slot].starting;
    uintptr_t self = (uintptr_t)thread_pointer();
    uint64_t *handoff = handoff_of(process, self, slot);

    for (;;) {
        uint32_t starting = __atomic_load_n(offer, __ATOMIC_SEQ_CST);
        uint64_t handed = __atomic_load_n(handoff, __ATOMIC_SEQ_CST);

        if (handed >> 16 == self) {
            __atomic_store_n(handoff, 0, __ATOMIC_SEQ_CST);
            return handed & INHERITANCE_NUMBER_BITS;
        }
        if (!starting ||
            __atomic_compare_exchange_n(offer, &starting, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            return starting & INHERITANCE_NUMBER_BITS;
    }
}

static bool set_is_open(const struct arena *arena, const volatile struct arena_thread *owner, uint32_t set)
{
    uint32_t open = owner->current;

    while (open && open != set)
        open = arena->sets[open].parent;
    return open != 0;
}

static uint32_t inheritance_of_open_set(struct process *process, const struct thread *thread,
                                        const struct arena_thread *starter, uint32_t slot)
{
    struct arena_set *set = &arena_of(process)->sets[slot];

    if (slot == starter->base_set)
        return starter->inheritance;
    if (!set->parent)
        return 0;
    uint32_t parent = set->is_inherited ? 0 : inheritance_of_open_set(process, thread, starter, set->parent);

    if (set->sample || !set_is_open(arena_of(process), starter, slot))
        return parent;
    __u16 known = 0;
    uint32_t number = open_inheritance(
        process, parent, set->is_inherited ? region_of_chain(chain_of_set(process, slot)) : set->region);

    if (!number || __atomic_compare_exchange_n(&set->inheritance, &known, number, false, __ATOMIC_ACQ_REL,
                                               __ATOMIC_ACQUIRE))
        return number ? number : parent;
    close_inheritance(process, thread, number);
    return known;
}

void inheritance_take(struct process *process, struct thread *thread)
{
    if (thread->knows_inheritance || !inheritance_owns_segment(process))
        return;
    uintptr_t base = _readgsbase_u64();
    uint32_t slot = arena_slot_of(process, base);
    uint32_t owner = slot ? arena_of(process)->sets[slot].owner : 0;
    struct arena_thread *starter = owner ? &arena_of(process)->threads[owner - 1] : NULL;

    thread->knows_inheritance = true;
    thread->segment_is_slot = slot != 0;
    thread->inheritance = starter ? take_offered_inheritance(process, slot) : slot ? 0 : (uint32_t)base;
    if (starter && !thread->inheritance)
        thread->inheritance = inheritance_of_open_set(process, thread, starter, slot);
    thread->idle_segment = process->can_lend ? thread->inheritance : 0;
    thread->inheritances_closed = process->inheritances_closed;
    inheritance_refresh(process, thread);
}

/* ---- The starter's side ---- */

static uint32_t lend_open_regions(struct process *process, struct thread *thread)
{
    uint32_t own_depth = thread->control.depth < THREAD_OWN_DEPTH ? thread->control.depth : THREAD_OWN_DEPTH;
    uint32_t number = thread->inheritance;

    for (uint32_t depth = 0; depth < own_depth; depth++) {
        if (!(thread->open[depth].origin & ORIGIN_LENT))
            note_lent(thread, depth, open_inheritance(process, number, thread->open[depth].region));
        number = thread->lent[depth] ? thread->lent[depth] : number;
    }
    if (own_depth < thread->control.depth && chain_of_thread(process, thread, own_depth) !=
                                                 chain_of_thread(process, thread, thread->control.depth))
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    return number;
}

void inheritance_offer_to_new_thread(struct process *process, struct thread *thread, const uintptr_t *handle)
{
    if (!inheritance_owns_segment(process))
        return;
    uint32_t number = lend_open_regions(process, thread);

    if (number && !process->can_lend && !thread->slot && process->armed)
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    thread->idle_segment = process->can_lend ? number : 0;
    if (!thread->segment_is_slot)
        _writegsbase_u64(thread->idle_segment);
    thread->new_handle =
        (uintptr_t)handle - (uintptr_t)__builtin_frame_address(0) < NEAR_ON_STACK ? handle : NULL;
    thread->starts_in = thread->slot;
    /* With a serial number, so that the offer to one thread is not taken for that to the next. */
    if (thread->slot)
        __atomic_store_n(&arena_of(process)->sets[thread->slot].starting,
                         number ? ++thread->threads_started << 16 | number : 0, __ATOMIC_SEQ_CST);
}

/* glibc's pthread_t is the new thread's thread pointer. */
void inheritance_hand_to_new_thread(struct process *process, struct thread *thread)
{
    const uintptr_t *handle = thread->new_handle;
    __u32 *offer = handle && thread->starts_in ? &arena_of(process)->sets[thread->starts_in].starting : NULL;
    uint32_t starting = offer ? *offer : 0;

    thread->new_handle = NULL;
    if (!starting)
        return;
    uint64_t *handoff = handoff_of(process, *handle, thread->starts_in);

    __atomic_store_n(handoff, *handle << 16 | (starting & INHERITANCE_NUMBER_BITS), __ATOMIC_SEQ_CST);
    if (!__atomic_exchange_n(offer, 0, __ATOMIC_SEQ_CST))
        __atomic_store_n(handoff, 0, __ATOMIC_SEQ_CST);
}
