#include "arena/slots.h"

#include "arch/arch.h"
#include "collector/wait.h"
#include "layout/arena.h"
#include "state/arena_access.h"
#include "state/geometry.h"
#include "system/system_call.h"
#include "system/utility.h"

/* If the address space has a limit, slots take no more than one part in so many. */
#define ADDRESS_SPACE_SHARE 8
/* Under such a limit, a gap is crossed in steps of this size, so that little of it is mapped at a time. */
#define LIMITED_STEP (256UL << 10)
/* Slots are not scarce for their size until sets take this much. */
#define PLENTY_BYTES (16UL << 20)
/* The limit on mappings until the collector gives one. ARENA_FIRST_ALLOWANCE is used up sooner. */
#define FIRST_MAPPINGS 4096

static char *address_of(const struct runtime_process *process, uint64_t offset)
{
    return (char *)arena_of(process) + geometry_place(&process->geometry, offset);
}

/* It unlocks the last page first: after mlockall(), the kernel would fill all that is added with pages. */
static bool grow_mapping(const char *end, uint64_t more)
{
    SYSTEM_CALL(munlock, end - PAGE_BYTES, PAGE_BYTES);
    return SYSTEM_CALL(mremap, end - PAGE_BYTES, PAGE_BYTES, PAGE_BYTES + more, 0) > 0;
}

static void unmap_between(const struct runtime_process *process, uint64_t start, uint64_t end)
{
    if (start < end)
        SYSTEM_CALL(munmap, address_of(process, start), end - start);
}

/* Maps `size` bytes at the offset `start`, by growing the mapping that ends at `*last_end`, which it
 * updates. */
static bool map_after(const struct runtime_process *process, uint64_t *last_end, uint64_t start,
                      uint64_t size)
{
    uint64_t step = system_limit(RLIMIT_AS) == RLIM_INFINITY ? UINT64_MAX : LIMITED_STEP;
    uint64_t unwanted = *last_end;

    for (uint64_t end = *last_end; end < start + size;) {
        uint64_t more = start + size - end < step ? start + size - end : step;

        if (!grow_mapping(address_of(process, end), more)) {
            unmap_between(process, unwanted, end);
            return false;
        }
        end += more;
        uint64_t kept = end - PAGE_BYTES < start ? end - PAGE_BYTES : start;

        unmap_between(process, unwanted, kept);
        unwanted = kept;
    }
    *last_end = start + size;
    return true;
}

static uint64_t end_of_page(const struct runtime_process *process, const void *entry)
{
    return ((const char *)entry - address_of(process, 0)) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES;
}

bool slots_table_holds(const struct runtime_process *process, const uint64_t *mapped_end, const void *entry)
{
    /* Pairs with the release in slots_grow_table(): whoever sees the new end may use the pages. */
    return end_of_page(process, entry) <= __atomic_load_n(mapped_end, __ATOMIC_ACQUIRE);
}

bool slots_grow_table(const struct runtime_process *process, uint64_t *mapped_end, const void *last_entry)
{
    uint64_t wanted = end_of_page(process, last_entry);

    /* The release pairs with the acquire in slots_table_holds(). */
    if (*mapped_end < wanted && grow_mapping(address_of(process, *mapped_end), wanted - *mapped_end))
        __atomic_store_n(mapped_end, wanted, __ATOMIC_RELEASE);
    return wanted <= *mapped_end;
}

/* The end of the slots that have mappings of their own, which come before the joined ones. */
static uint32_t separate_slots(const struct arena_mappings *mapped)
{
    return mapped->first_joined_slot ? mapped->first_joined_slot : mapped->slot_count;
}

static bool are_too_many(const struct runtime_process *process, uint32_t mappings)
{
    uint32_t most = arena_of(process)->header.allowance.mappings;

    return mappings >= (most ? most : FIRST_MAPPINGS);
}

/* Whether the limits allow so many more bytes. The first set is not subject to the collector's allowance.
 * After one refusal this no longer waits for a larger allowance, or every marker would wait. */
static bool may_map(struct runtime_process *process, uint64_t more)
{
    volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;
    uint64_t wanted = allowance->mapped + more;

    if (wanted > system_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE)
        return false;
    if (!process->armed || process->mapped.is_reserving || wanted <= ARENA_FIRST_ALLOWANCE ||
        process->mapped.slot_count <= 2)
        return true;
    if (wanted > allowance->bytes && !process->mapped.was_refused)
        collector_await_allowance(process);
    return wanted <= allowance->bytes;
}

/* Where a set's library counters start in the file. */
static uint64_t library_offset(const struct runtime_process *process, uint32_t slot)
{
    return arena_slot_offset(process->geometry.stride, slot) + geometry_half(&process->geometry) +
           SET_COUNTERS_OFFSET;
}

uint32_t slots_for(const struct runtime_process *process, uint64_t bytes)
{
    return bytes ? (uint32_t)(round_up(bytes, process->geometry.stride) / process->geometry.stride) : 1;
}

/* Maps so many bytes for the next slot in each half of the arena: both, or neither. */
static bool map_halves(struct runtime_process *process, uint64_t first_bytes, uint64_t second_bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    uint64_t start = arena_slot_offset(process->geometry.stride, mapped->slot_count);
    uint64_t end_before = mapped->first_half_end;

    if (!map_after(process, &mapped->first_half_end, start, first_bytes))
        return false;
    if (!second_bytes || map_after(process, &mapped->second_half_end,
                                   library_offset(process, mapped->slot_count), second_bytes))
        return true;
    unmap_between(process, start, start + first_bytes);
    mapped->first_half_end = end_before;
    return false;
}

/* Maps whole slots, gaps included. The gaps take no memory, but would count against a limit on the address
 * space. */
static bool map_joined(struct runtime_process *process, uint32_t slots)
{
    uint64_t bytes = slots * process->geometry.stride;

    if (system_limit(RLIMIT_AS) != RLIM_INFINITY || !map_halves(process, bytes, bytes))
        return false;
    process->mapped.first_joined_slot = separate_slots(&process->mapped);
    return true;
}

uint32_t slots_map_next(struct runtime_process *process, uint64_t buffer_bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    struct arena *arena = arena_of(process);
    uint32_t slot = mapped->slot_count;
    uint32_t count = slot + slots_for(process, buffer_bytes);
    uint64_t first_bytes = buffer_bytes ? buffer_bytes : process->geometry.own_bytes;
    uint64_t second_bytes = buffer_bytes ? 0 : mapped->library_bytes;

    if (count > process->geometry.slot_capacity || !may_map(process, first_bytes + second_bytes) ||
        !slots_grow_table(process, &mapped->sets_end, &arena->sets[count - 1]))
        return 0;
    bool joins = mapped->first_joined_slot ||
                 are_too_many(process, mapped->separate_mappings * (mapped->library_bytes ? 2 : 1));

    if (joins ? !map_joined(process, count - slot) : !map_halves(process, first_bytes, second_bytes))
        return 0;
    mapped->separate_mappings += !joins;
    arena->sets[slot].buffer_pages = (uint32_t)(buffer_bytes / PAGE_BYTES);
    arena->header.allowance.mapped += first_bytes + second_bytes;
    mapped->buffer_bytes += buffer_bytes;
    arena->header.slot_count = mapped->slot_count = count;
    return slot;
}

bool slots_are_scarce(const struct runtime_process *process)
{
    const struct arena_mappings *mapped = &process->mapped;
    const struct arena_header *header = &arena_of(process)->header;
    const struct arena_allowance *allowance = &header->allowance;
    /* Most threads write little of their large buffers. So those are left to `holds_much`, which the
     * collector sets by the pages that are really in use. */
    uint64_t in_sets = process->has_sparse_sets ? 0 : allowance->mapped - mapped->buffer_bytes;

    return mapped->was_refused || header->holds_much || in_sets > PLENTY_BYTES ||
           (allowance->bytes && in_sets > allowance->bytes / 2) ||
           allowance->mapped > system_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE / 2 ||
           mapped->slot_count > process->geometry.slot_capacity / 2;
}

/* 0 for a set. */
static uint64_t buffer_bytes_at(const struct runtime_process *process, uint32_t slot)
{
    return arena_of(process)->sets[slot].buffer_pages * PAGE_BYTES;
}

static uint32_t slot_after(const struct runtime_process *process, uint32_t slot)
{
    return slot + slots_for(process, buffer_bytes_at(process, slot));
}

/* Takes the libraries' part of each set before `end_slot` from `longer` back to `shorter` bytes. */
static void shorten_sets(const struct runtime_process *process, uint32_t end_slot, uint64_t longer,
                         uint64_t shorter)
{
    for (uint32_t slot = 1; slot < end_slot; slot = slot_after(process, slot)) {
        if (!buffer_bytes_at(process, slot))
            unmap_between(process, library_offset(process, slot) + shorter,
                          library_offset(process, slot) + longer);
    }
}

bool slots_map_libraries(struct runtime_process *process, uint64_t bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    uint64_t before = mapped->library_bytes;
    uint64_t end = library_offset(process, 0) + PAGE_BYTES;
    uint64_t added = 0;

    if (bytes <= before)
        return true;
    if (process->control.makes_no_calls || !may_map(process, (bytes - before) * (mapped->slot_count - 1)) ||
        (!before && are_too_many(process, 2 * mapped->separate_mappings)))
        return false;
    for (uint32_t slot = 1; slot < separate_slots(mapped); slot = slot_after(process, slot)) {
        uint64_t start = library_offset(process, slot);

        if (buffer_bytes_at(process, slot))
            continue;
        end = before ? start + before : end;
        if (!map_after(process, &end, start + before, bytes - before)) {
            shorten_sets(process, slot, bytes, before);
            return false;
        }
        added += bytes - before;
    }
    arena_of(process)->header.allowance.mapped += added;
    mapped->second_half_end = mapped->first_joined_slot ? mapped->second_half_end : end;
    mapped->library_bytes = bytes;
    return true;
}

/* One by one, since the program may have mapped something of its own in a gap. */
void slots_unmap(const struct runtime_process *process)
{
    const struct arena_mappings *mapped = &process->mapped;
    uint32_t separate = separate_slots(mapped);

    unmap_between(process, arena_slot_offset(process->geometry.stride, separate), mapped->first_half_end);
    unmap_between(process, library_offset(process, separate), mapped->second_half_end);
    shorten_sets(process, separate, mapped->library_bytes, 0);
    for (uint32_t slot = 1; slot < separate; slot = slot_after(process, slot)) {
        uint64_t start = arena_slot_offset(process->geometry.stride, slot);
        uint64_t buffer_bytes = buffer_bytes_at(process, slot);

        unmap_between(process, start, start + (buffer_bytes ? buffer_bytes : process->geometry.own_bytes));
    }
}
