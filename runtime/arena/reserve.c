#include "arena/reserve.h"

#include "arch/arch.h"
#include "arena/slots.h"
#include "collector/wait.h"
#include "layout/arena.h"
#include "layout/transfers.h"
#include "state/arena_access.h"
#include "state/geometry.h"
#include "state/lock.h"
#include "system/utility.h"

/* Before a tight filter, the reserve is one part in so many of the address space in use, but at least 2
 * MiB. */
#define FILTER_RESERVE_SHARE 8
#define LEAST_FILTER_RESERVE_BYTES (2UL << 20)
#define FIRST_RESERVE_BYTES (1UL << 20)
#define FEWEST_RESERVED_SETS 8
#define MOST_RESERVED_SETS 1024
/* Buffers hold a thread's clock, branch targets or trace. The minimum applies if a recording is using
 * some. */
#define FEWEST_RESERVED_BUFFERS 8
#define MOST_RESERVED_BUFFERS 64
/* Each is as large as the largest kind. */
#define RESERVED_BUFFER_BYTES round_up(sizeof(struct transfer_table), PAGE_BYTES)

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value < most ? value : most;
}

static uint64_t set_bytes(const struct runtime_process *process)
{
    return process->geometry.own_bytes + process->mapped.library_bytes;
}

/* Needs no lock. Returns 0 if the reserve is empty. */
static uint32_t take_from_reserve(struct slot_reserve *reserve, uint32_t slots_each)
{
    struct slot_reserve seen, left;

    /* The acquires pair with the release in fill_reserve(): whoever gets a slot finds it mapped. */
    __atomic_load(reserve, &seen, __ATOMIC_ACQUIRE);
    do {
        if (seen.next >= seen.end)
            return 0;
        left = (struct slot_reserve){seen.next + slots_each, seen.end};
    } while (!__atomic_compare_exchange(reserve, &seen, &left, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE));
    return seen.next;
}

/* With the lock held. Replaces what is left of the reserve, unless nothing can be mapped. Returns how many
 * sets or buffers it mapped. */
static uint32_t fill_reserve(struct runtime_process *process, struct slot_reserve *reserve, uint64_t count,
                             uint64_t buffer_bytes)
{
    struct slot_reserve filled = {.next = process->mapped.slot_count};
    uint32_t done = 0;

    while (done < count && slots_map_next(process, buffer_bytes))
        done++;
    filled.end = process->mapped.slot_count;
    /* The release pairs with the acquires in take_from_reserve(). */
    if (done)
        __atomic_store(reserve, &filled, __ATOMIC_RELEASE);
    return done;
}

/* Maps room for so many more threads and names. */
static void reserve_entries(struct runtime_process *process, uint32_t count)
{
    struct arena *arena = arena_of(process);

    slots_grow_table(process, &process->mapped.threads_end,
                     &arena->threads[clamp(arena->header.thread_count + count, 0, ARENA_MAX_THREADS - 1)]);
    slots_grow_table(process, &process->mapped.names_end,
                     &arena->names[clamp(arena->header.name_count + count, 0, ARENA_MAX_NAMES - 1)]);
}

static void reserve_sets(struct runtime_process *process, uint64_t count)
{
    struct arena_mappings *mapped = &process->mapped;

    mapped->reserved_set_count = fill_reserve(process, &mapped->reserved_sets,
                                              clamp(count, FEWEST_RESERVED_SETS, MOST_RESERVED_SETS), 0);
    reserve_entries(process, mapped->reserved_set_count);
}

void reserve_for_unseen_filters(struct runtime_process *process)
{
    if (process->mapped.reserved_sets.end)
        return;
    process->mapped.is_reserving = true;
    reserve_sets(process, FIRST_RESERVE_BYTES / set_bytes(process));
    process->mapped.is_reserving = false;
}

void reserve_for_tight_filter(struct runtime_process *process, uint64_t address_space_bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    uint64_t bytes =
        clamp(address_space_bytes / FILTER_RESERVE_SHARE, LEAST_FILTER_RESERVE_BYTES, UINT64_MAX);
    /* What the sets leave goes to buffers, for a later recording that needs them. */
    uint64_t spare = bytes - clamp(MOST_RESERVED_SETS * set_bytes(process), 0, bytes);
    bool needs_buffers = process->armed && (process->has_clock || mapped->twins_hold_buffers);

    mapped->is_reserving = true;
    fill_reserve(process, &mapped->reserved_buffers,
                 clamp(spare / RESERVED_BUFFER_BYTES, needs_buffers ? FEWEST_RESERVED_BUFFERS : 0,
                       MOST_RESERVED_BUFFERS),
                 RESERVED_BUFFER_BYTES);
    reserve_sets(process, bytes / set_bytes(process));
    mapped->is_reserving = false;
}

/* It reads the reserve without ordering, since the answer is only a hint. */
bool reserve_is_low(const struct runtime_process *process)
{
    const struct slot_reserve *sets = &process->mapped.reserved_sets;

    return process->control.makes_no_calls
               ? sets->end - sets->next < process->mapped.reserved_set_count / 4 * 3
               : slots_are_scarce(process);
}

/* Small buffers take the slot of a set. */
static uint32_t take_reserved(struct runtime_process *process, uint64_t buffer_bytes)
{
    return buffer_bytes <= process->geometry.own_bytes
               ? take_from_reserve(&process->mapped.reserved_sets, 1)
               : take_from_reserve(&process->mapped.reserved_buffers,
                                   slots_for(process, RESERVED_BUFFER_BYTES));
}

/* With the lock held. It loops, since other threads may empty the new reserve before this one gets a slot. */
static uint32_t take_by_doubling(struct runtime_process *process, uint64_t buffer_bytes)
{
    struct arena_mappings *mapped = &process->mapped;

    for (;;) {
        uint32_t slot = take_reserved(process, buffer_bytes);
        uint32_t count_before = mapped->slot_count;

        if (slot)
            return slot;
        if (buffer_bytes <= process->geometry.own_bytes)
            reserve_sets(process, 2UL * mapped->reserved_set_count);
        else
            fill_reserve(process, &mapped->reserved_buffers,
                         clamp(mapped->buffer_bytes / RESERVED_BUFFER_BYTES, 1, MOST_RESERVED_BUFFERS),
                         RESERVED_BUFFER_BYTES);
        if (mapped->slot_count == count_before)
            return 0;
    }
}

/* A refusal holds until the collector allows more. */
static bool is_refused(const struct runtime_process *process)
{
    const volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;

    return process->control.makes_no_calls ||
           (process->mapped.was_refused && allowance->bytes <= process->mapped.refused_at);
}

static void note_refusal(struct runtime_process *process)
{
    process->mapped.refused_at = arena_of(process)->header.allowance.bytes;
    process->mapped.was_refused = true;
}

/* Call this before taking the lock, unless the caller has it already, since that makes a system call too. */
static bool may_map_now(struct runtime_process *process)
{
    return process->sees_filters || collector_confirms_filters(process);
}

uint32_t reserve_take_slot(struct runtime_process *process, uint64_t buffer_bytes)
{
    uint32_t slot = take_reserved(process, buffer_bytes);

    if (slot || is_refused(process) || !may_map_now(process))
        return slot ? slot : take_reserved(process, buffer_bytes);
    struct held_signals held = process_lock(process);

    /* The lock's last holder may have been preparing for a tight filter. */
    if (process->control.makes_no_calls)
        slot = take_reserved(process, buffer_bytes);
    else if (process->sees_filters)
        slot = slots_map_next(process, round_up(buffer_bytes, PAGE_BYTES));
    else
        slot = take_by_doubling(process, buffer_bytes);
    if (!slot)
        note_refusal(process);
    process_unlock(process, held);
    return slot;
}

bool reserve_take_entry(struct runtime_process *process, uint64_t *mapped_end, const void *entry)
{
    if (slots_table_holds(process, mapped_end, entry))
        return true;
    if (process->control.makes_no_calls || !may_map_now(process))
        return slots_table_holds(process, mapped_end, entry);
    struct held_signals held = process_lock(process);

    if (!process->control.makes_no_calls && process->sees_filters)
        slots_grow_table(process, mapped_end, entry);
    else if (!process->control.makes_no_calls)
        reserve_entries(process, MOST_RESERVED_SETS);
    process_unlock(process, held);
    return slots_table_holds(process, mapped_end, entry);
}
