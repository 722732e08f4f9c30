/*
 * A thread that is started inside a region, or given OpenMP work there, borrows that region.
 *
 * A new thread inherits its starter's GS base. While that is counting, the base selects a set, which says
 * what is open. Otherwise the starter puts the number of a loan there, so that an attach can still tell
 * later.
 */
#include "thread.h"

#include <immintrin.h>

#define MAX_LOAN_LENGTH 64

enum {
    LOAN_FREE,
    LOAN_BEING_WRITTEN,
    LOAN_READY
};

static bool holds(const struct process *process, uint32_t loan, uint64_t region)
{
    for (int length = 0; loan; loan = process->loans[loan - 1].parent) {
        if (process->loans[loan - 1].region == region || ++length == MAX_LOAN_LENGTH)
            return true;
    }
    return false;
}

static uint32_t extend(struct process *process, uint32_t parent, uint64_t region)
{
    if (holds(process, parent, region))
        return parent;
    for (uint64_t step = 0; step < MAX_LOANS; step++) {
        uint32_t index = (uint32_t)((region + parent + step) % MAX_LOANS);
        struct loan *loan = &process->loans[index];
        uint32_t state = LOAN_FREE;

        if (__atomic_compare_exchange_n(&loan->state, &state, LOAN_BEING_WRITTEN, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_ACQUIRE)) {
            loan->region = region;
            loan->parent = parent;
            __atomic_store_n(&loan->state, state = LOAN_READY, __ATOMIC_RELEASE);
        }
        if (state == LOAN_READY && loan->region == region && loan->parent == parent)
            return index + 1;
    }
    if (process->armed)
        arena_count_loss(process, ARENA_LOST_LOANS);
    return parent;
}

static uint32_t loan_of_set(struct process *process, uint32_t slot)
{
    const struct arena_set *set = &arena_of(process)->sets[slot];

    if (!set->parent)
        return 0;
    uint32_t outer = loan_of_set(process, set->parent);

    return set->sample ? outer : extend(process, outer, set->region);
}

static uint32_t loan_of_thread(struct process *process, struct thread *thread)
{
    loan_take_inherited(process, thread);
    uint32_t loan = thread->loan;

    for (uint32_t depth = 0; depth < thread->depth; depth++)
        loan = extend(process, loan, thread_open_at(thread, depth)->region);
    return loan;
}

bool loan_owns_segment(const struct process *process)
{
    if (!process->has_fsgsbase || process->uses_gs)
        return false;
    uintptr_t base = _readgsbase_u64();

    return base <= MAX_LOANS || arena_slot_of(process, base);
}

void loan_take_inherited(struct process *process, struct thread *thread)
{
    if (thread->knows_loan || !loan_owns_segment(process))
        return;
    uintptr_t base = _readgsbase_u64();

    thread->knows_loan = true;
    thread->loan = base <= MAX_LOANS ? (uint32_t)base : loan_of_set(process, arena_slot_of(process, base));
}

void loan_offer_to_new_thread(struct process *process, struct thread *thread)
{
    if (thread->slot || !loan_owns_segment(process))
        return;
    uint32_t loan = loan_of_thread(process, thread);

    if (loan && !process->can_lend) {
        if (process->armed)
            arena_count_loss(process, ARENA_LOST_LOANS);
        loan = 0;
    }
    _writegsbase_u64(loan);
    thread->has_set_gs = loan != 0;
}

static struct team *find_team(struct process *process, uintptr_t function, bool may_add)
{
    for (uint64_t step = 0; step < MAX_TEAMS; step++) {
        struct team *team = &process->teams[(function / 16 + step) % MAX_TEAMS];
        uintptr_t held = __atomic_load_n(&team->function, __ATOMIC_RELAXED);

        if (!held && !may_add)
            return NULL;
        if (!held && __atomic_compare_exchange_n(&team->function, &held, function, false, __ATOMIC_RELAXED,
                                                 __ATOMIC_RELAXED))
            return team;
        if (held == function)
            return team;
    }
    return NULL;
}

void loan_offer_to_team(struct process *process, struct thread *thread, uintptr_t function)
{
    uint32_t loan = loan_of_thread(process, thread);
    /* A function that has only ever run outside regions needs no entry. */
    struct team *team = find_team(process, function, loan != 0);

    thread->leads_teams = !thread->follows_teams;
    if (team)
        __atomic_store_n(&team->loan, loan, __ATOMIC_RELAXED);
    else if (loan && process->armed)
        arena_count_loss(process, ARENA_LOST_LOANS);
}

/* A worker keeps the loan until its next team, since it runs that team's tasks while it waits for the rest.
 */
bool loan_take_from_team(struct process *process, struct thread *thread, uintptr_t function)
{
    if (thread->leads_teams || thread->depth > 0)
        return false;
    const struct team *team = find_team(process, function, false);
    uint32_t before = thread->loan;

    thread->knows_loan = thread->follows_teams = true;
    thread->loan = team ? __atomic_load_n(&team->loan, __ATOMIC_RELAXED) : 0;
    return thread->loan != before;
}
