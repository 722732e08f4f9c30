#include "regions/inheritance_table.h"

#include "layout/arena.h"
#include "regions/chains.h"
#include "state/arena_access.h"

/* An entry's state is its last number, or 0 if it was never used, with one of these or with neither once it
 * is closed. */
#define INHERITANCE_OPEN (1U << 16)
#define INHERITANCE_BEING_WRITTEN (2U << 16)
/* Bounds every walk to the parents, which may run in a circle once entries have been reused. */
#define MAX_INHERITANCE_DEPTH 64

static struct inheritance_entry *inheritance_entry(struct runtime_process *process, uint32_t number)
{
    return &process->inheritances[number % MAX_INHERITANCES];
}

/* The acquire pairs with the release in try_to_open(). */
static bool is_open_inheritance(struct runtime_process *process, uint32_t number)
{
    return __atomic_load_n(&inheritance_entry(process, number)->state, __ATOMIC_ACQUIRE) ==
           (number | INHERITANCE_OPEN);
}

/* Returns the new number, or 0 if the entry is in use. */
static uint32_t try_to_open(struct runtime_process *process, uint32_t index, uint32_t parent, uint64_t region)
{
    struct inheritance_entry *inheritance = &process->inheritances[index];
    /* This load is only a guess for the exchange, whose acquire keeps the stores below after it. */
    uint32_t state = __atomic_load_n(&inheritance->state, __ATOMIC_RELAXED);

    if (state > INHERITANCE_NUMBER_BITS ||
        !__atomic_compare_exchange_n(&inheritance->state, &state, INHERITANCE_BEING_WRITTEN, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return 0;
    uint32_t number = state ? (state + MAX_INHERITANCES) & INHERITANCE_NUMBER_BITS : index;

    inheritance->region = region;
    inheritance->parent = parent;
    /* Relaxed: a count that is too old only makes the inheritance look older than it is. */
    inheritance->closed_before = __atomic_load_n(&process->inheritances_closed, __ATOMIC_RELAXED);
    /* The release pairs with the acquire in is_open_inheritance(). */
    __atomic_store_n(&inheritance->state, number | INHERITANCE_OPEN, __ATOMIC_RELEASE);
    return number;
}

/* A closed inheritance must still lead its threads to its parent. So the first pass takes only entries that
 * are unused or have the same parent, and the second takes any. Entry 0 is never used. */
uint32_t inheritance_open(struct runtime_process *process, uint32_t parent, uint64_t region)
{
    for (uint64_t step = 0; step < 2 * MAX_INHERITANCES; step++) {
        uint32_t index = (uint32_t)((region + parent + step) % MAX_INHERITANCES);
        struct inheritance_entry *inheritance = &process->inheritances[index];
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

/* Lists those that are open among an inheritance and its ancestors, innermost first. Returns how many there
 * are. */
static uint32_t list_open_inheritances(struct runtime_process *process, uint32_t number,
                                       uint16_t list[MAX_INHERITANCE_DEPTH])
{
    uint32_t count = 0;

    for (int depth = 0; number && depth < MAX_INHERITANCE_DEPTH;
         depth++, number = inheritance_entry(process, number)->parent) {
        if (is_open_inheritance(process, number))
            list[count++] = (uint16_t)number;
    }
    return count;
}

/* Numbers come round again, so it passes over inheritances that were opened after `known_at`. */
uint32_t inheritance_innermost_open(struct runtime_process *process, uint32_t number, uint64_t known_at)
{
    uint16_t list[MAX_INHERITANCE_DEPTH];
    uint32_t count = list_open_inheritances(process, number, list);

    for (uint32_t index = 0; index < count; index++) {
        if (inheritance_entry(process, list[index])->closed_before <= known_at)
            return list[index];
    }
    return 0;
}

uint32_t inheritance_chain(struct runtime_process *process, uint32_t number)
{
    uint16_t list[MAX_INHERITANCE_DEPTH];
    uint32_t chain = 0;

    for (uint32_t count = list_open_inheritances(process, number, list); count > 0; count--)
        chain = chain_extend(process, chain, inheritance_entry(process, list[count - 1])->region);
    return chain;
}

static bool descends_from(struct runtime_process *process, uint32_t number, uint32_t ancestor)
{
    for (int depth = 0; number && number != ancestor && depth < MAX_INHERITANCE_DEPTH; depth++)
        number = inheritance_entry(process, number)->parent;
    return number == ancestor;
}

void inheritance_close(struct runtime_process *process, const struct runtime_thread *thread, uint32_t number)
{
    /* Relaxed, since the addition below publishes it to the acquire in inheritance_refresh(). */
    __atomic_store_n(&inheritance_entry(process, number)->state, number, __ATOMIC_RELAXED);
    /* Pairs with the fence in inheritance_is_stale(): either that thread sees the new count, or the loop
     * below sees its record and clears its check word. The loop's accesses are only volatile, which relies on
     * x86, where this addition is a full barrier. */
    __atomic_fetch_add(&process->inheritances_closed, 1, __ATOMIC_SEQ_CST);
    for (uint32_t index = 0; thread_is_armed(thread) && index < arena_of(process)->header.thread_count;
         index++) {
        const volatile struct arena_thread *other = &arena_of(process)->threads[index];
        uint32_t slot = other->current;

        if (slot && descends_from(process, other->inheritance, number))
            *arena_check_word(process, slot) = 0;
    }
}
