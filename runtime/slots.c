/*
 * Maps the arena's slots as they are needed.
 *
 * A slot's address follows from its number, and slots lie far apart to leave room for libraries that are
 * loaded later. To reserve all that would break a program that limits its address space or locks its memory.
 * So only what is used is mapped: for each set, its statistics with the executable's counters, and in the
 * arena's second half the libraries' counters.
 *
 * The runtime keeps no descriptor, so it cannot map more of the file with mmap. It grows the last mapping
 * over the gap with mremap instead, and then unmaps the gap. All of that is done with the process's lock
 * held.
 */
#include "process.h"

/* The most that slots take of an address space that has a limit. */
#define ADDRESS_SPACE_SHARE 8
/* Under such a limit, the most of a gap that is mapped for a moment. */
#define LIMITED_STEP (256UL << 10)
/* Until sets take this much, a thread that has ended keeps its sets to itself. */
#define PLENTY_BYTES (16UL << 20)
/* Until the collector has said what the kernel allows. */
#define FIRST_MAPPINGS 4096

static char *address_of(const struct process *process, uint64_t offset)
{
    return (char *)arena_of(process) + geometry_place(&process->geometry, offset);
}

/* A mapping that mlockall has caught would fill all that it grows by with pages. */
static bool grow_mapping(const char *end, uint64_t more)
{
    SYSTEM_CALL(munlock, end - PAGE_BYTES, PAGE_BYTES);
    return SYSTEM_CALL(mremap, end - PAGE_BYTES, PAGE_BYTES, PAGE_BYTES + more, 0) > 0;
}

static void unmap_between(const struct process *process, uint64_t start, uint64_t end)
{
    if (start < end)
        SYSTEM_CALL(munmap, address_of(process, start), end - start);
}

/* `*last_end` is where the last mapping of this half of the arena ends. */
static bool map_after(const struct process *process, uint64_t *last_end, uint64_t start, uint64_t size)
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

bool slots_grow_table(struct process *process, uint64_t *mapped_end, const void *last_entry)
{
    uint64_t wanted =
        ((const char *)last_entry - address_of(process, 0)) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES;

    /* Pairs with the release below: whoever sees the new end may use the pages. */
    if (wanted <= __atomic_load_n(mapped_end, __ATOMIC_ACQUIRE))
        return true;
    if (process->control.makes_no_calls)
        return false;
    struct held_signals held = process_lock(process);
    uint64_t end = *mapped_end;

    if (end < wanted && !process->control.makes_no_calls &&
        grow_mapping(address_of(process, end), wanted - end))
        __atomic_store_n(mapped_end, end = wanted, __ATOMIC_RELEASE);
    process_unlock(process, held);
    return wanted <= end;
}

static uint64_t set_bytes(const struct process *process)
{
    return process->geometry.own_bytes + process->mapped.library_bytes;
}

/* After one refusal it no longer waits for the collector, or every marker would. */
static bool may_map(struct process *process, uint64_t more)
{
    volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;
    uint64_t wanted = allowance->mapped + more;
    uint32_t mappings = process->mapped.slot_count * (process->mapped.library_bytes ? 2 : 1);

    if (wanted > system_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE)
        return false;
    if (!process->armed || process->mapped.is_reserving ||
        ((wanted <= ARENA_FIRST_ALLOWANCE || process->mapped.slot_count <= 2) && mappings < FIRST_MAPPINGS))
        return true;
    if ((wanted > allowance->bytes || !allowance->mappings) && !process->mapped.was_refused)
        collector_await_allowance(process);
    return wanted <= allowance->bytes && mappings < allowance->mappings;
}

static uint64_t library_offset(const struct process *process, uint32_t slot)
{
    return arena_slot_offset(process->geometry.stride, slot) + geometry_half(&process->geometry) +
           SET_COUNTERS_OFFSET;
}

static uint32_t slots_for(const struct process *process, uint64_t bytes)
{
    return bytes ? (uint32_t)(round_up(bytes, process->geometry.stride) / process->geometry.stride) : 1;
}

/* A set with `buffer_bytes` of 0. */
static uint32_t map_next(struct process *process, uint64_t buffer_bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    struct arena *arena = arena_of(process);
    uint32_t slot = mapped->slot_count;
    uint32_t count = slot + slots_for(process, buffer_bytes);
    uint64_t start = arena_slot_offset(process->geometry.stride, slot);
    uint64_t first_bytes = buffer_bytes ? buffer_bytes : process->geometry.own_bytes;
    uint64_t second_bytes = buffer_bytes ? 0 : mapped->library_bytes;
    uint64_t end_before = mapped->first_half_end;

    if (count > process->geometry.slot_capacity || !may_map(process, first_bytes + second_bytes) ||
        !slots_grow_table(process, &mapped->sets_end, &arena->sets[count - 1]) ||
        !map_after(process, &mapped->first_half_end, start, first_bytes))
        return 0;
    if (second_bytes &&
        !map_after(process, &mapped->second_half_end, library_offset(process, slot), second_bytes)) {
        unmap_between(process, start, start + first_bytes);
        mapped->first_half_end = end_before;
        return 0;
    }
    arena->sets[slot].buffer_pages = (uint32_t)(buffer_bytes / PAGE_BYTES);
    arena->header.allowance.mapped += first_bytes + second_bytes;
    mapped->buffer_bytes += buffer_bytes;
    arena->header.slot_count = mapped->slot_count = count;
    return slot;
}

static uint32_t take_from_reserve(struct slot_reserve *reserve, uint32_t slots_each)
{
    /* The counter guards no other memory. */
    uint32_t taken = reserve->taken < reserve->count
                         ? __atomic_fetch_add(&reserve->taken, 1, __ATOMIC_RELAXED)
                         : reserve->count;

    return taken < reserve->count ? reserve->first + taken * slots_each : 0;
}

uint32_t slots_take(struct process *process, uint64_t buffer_bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    const volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;
    bool fits_set = buffer_bytes <= process->geometry.own_bytes;
    uint32_t slot = buffer_bytes ? 0 : take_from_reserve(&mapped->reserved_sets, 1);

    if (!slot && !process->control.makes_no_calls &&
        !(mapped->was_refused && allowance->bytes <= mapped->refused_at)) {
        struct held_signals held = process_lock(process);

        if (!process->control.makes_no_calls &&
            !(slot = map_next(process, round_up(buffer_bytes, PAGE_BYTES)))) {
            mapped->refused_at = allowance->bytes;
            mapped->was_refused = true;
        }
        process_unlock(process, held);
    }
    if (slot || !process->control.makes_no_calls)
        return slot;
    return fits_set ? take_from_reserve(&mapped->reserved_sets, 1)
                    : take_from_reserve(&mapped->reserved_buffers, slots_for(process, LARGEST_BUFFER_BYTES));
}

static struct slot_reserve map_reserve(struct process *process, uint64_t count, uint64_t buffer_bytes)
{
    struct slot_reserve reserve = {.first = process->mapped.slot_count};

    while (reserve.count < count && map_next(process, buffer_bytes))
        reserve.count++;
    return reserve;
}

uint32_t slots_reserve(struct process *process, uint64_t bytes, uint32_t buffers)
{
    const uint64_t fewest = 8, most = 1024, most_buffers = 64;
    struct arena_mappings *mapped = &process->mapped;
    struct arena *arena = arena_of(process);
    uint64_t count = bytes / set_bytes(process);
    uint64_t buffer_bytes = round_up(LARGEST_BUFFER_BYTES, PAGE_BYTES);
    /* What the sets leave of `bytes` goes to buffers, for a later recording that needs them. */
    uint64_t spare = count > most ? (count - most) * set_bytes(process) / buffer_bytes : 0;

    spare = spare < most_buffers ? spare : most_buffers;
    mapped->is_reserving = true;
    mapped->reserved_buffers = map_reserve(process, buffers > spare ? buffers : spare, buffer_bytes);
    mapped->reserved_sets = map_reserve(process, count < fewest ? fewest : count < most ? count : most, 0);
    mapped->is_reserving = false;

    uint32_t threads = arena->header.thread_count + mapped->reserved_sets.count;
    uint32_t names = arena->header.name_count + mapped->reserved_sets.count;
    slots_grow_table(process, &mapped->threads_end,
                     &arena->threads[threads < ARENA_MAX_THREADS ? threads : ARENA_MAX_THREADS - 1]);
    slots_grow_table(process, &mapped->names_end,
                     &arena->names[names < ARENA_MAX_NAMES ? names : ARENA_MAX_NAMES - 1]);
    return mapped->reserved_sets.count;
}

bool slots_are_scarce(const struct process *process)
{
    const struct arena_mappings *mapped = &process->mapped;
    const struct arena_header *header = &arena_of(process)->header;
    const struct arena_allowance *allowance = &header->allowance;
    /* Most threads write little of their large buffers, so those are judged by the pages that they hold. */
    uint64_t in_sets = allowance->mapped - mapped->buffer_bytes;

    if (process->control.makes_no_calls)
        return mapped->reserved_sets.taken > mapped->reserved_sets.count / 4;
    return mapped->was_refused || header->holds_much || in_sets > PLENTY_BYTES ||
           (allowance->bytes && in_sets > allowance->bytes / 2) ||
           allowance->mapped > system_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE / 2 ||
           mapped->slot_count > process->geometry.slot_capacity / 2;
}

static uint64_t buffer_bytes_at(const struct process *process, uint32_t slot)
{
    return arena_of(process)->sets[slot].buffer_pages * PAGE_BYTES;
}

static uint32_t slot_after(const struct process *process, uint32_t slot)
{
    return slot + slots_for(process, buffer_bytes_at(process, slot));
}

/* Takes the libraries' part of each set before `end_slot` from `longer` back to `shorter` bytes. */
static void shorten_sets(const struct process *process, uint32_t end_slot, uint64_t longer, uint64_t shorter)
{
    for (uint32_t slot = 1; slot < end_slot; slot = slot_after(process, slot)) {
        if (!buffer_bytes_at(process, slot))
            unmap_between(process, library_offset(process, slot) + shorter,
                          library_offset(process, slot) + longer);
    }
}

bool slots_map_libraries(struct process *process, uint64_t bytes)
{
    struct arena_mappings *mapped = &process->mapped;
    uint64_t before = mapped->library_bytes;
    uint64_t end = library_offset(process, 0) + PAGE_BYTES;
    uint64_t added = 0;

    if (bytes <= before)
        return true;
    if (process->control.makes_no_calls || !may_map(process, (bytes - before) * (mapped->slot_count - 1)))
        return false;
    for (uint32_t slot = 1; slot < mapped->slot_count; slot = slot_after(process, slot)) {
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
    mapped->second_half_end = end;
    mapped->library_bytes = bytes;
    return true;
}

/* One by one, since the program may have mapped something of its own in a gap. */
void slots_unmap(const struct process *process)
{
    shorten_sets(process, process->mapped.slot_count, process->mapped.library_bytes, 0);
    for (uint32_t slot = 1; slot < process->mapped.slot_count; slot = slot_after(process, slot)) {
        uint64_t start = arena_slot_offset(process->geometry.stride, slot);
        uint64_t buffer_bytes = buffer_bytes_at(process, slot);

        unmap_between(process, start, start + (buffer_bytes ? buffer_bytes : process->geometry.own_bytes));
    }
}
