#include "arena/arena.h"

#include "arch/arch.h"
#include "arena/module_counters.h"
#include "arena/slots.h"
#include "layout/arena.h"
#include "layout/types.h"
#include "state/geometry.h"
#include "state/module.h"
#include "system/proc.h"
#include "system/system_call.h"
#include "system/utility.h"

/* Room in each set for the counters of libraries that are loaded later; less under a limit on file sizes. */
#define HEADROOM (4UL << 20)
#define TIGHT_HEADROOM (256UL << 10)
#define MIN_SLOTS 4
/* Without an annotated executable, a set's check word comes before the libraries' counters. */
#define CHECK_WORD_ROOM 64

/* A part of the arena's file. */
struct arena_range {
    uint64_t offset;
    uint64_t size;
};

/* The parts that are mapped from the start. */
enum {
    RANGE_HEADER_TO_THREADS,
    RANGE_SETS,
    RANGE_NAMES,
    RANGE_FIRST_HALF,
    RANGE_SECOND_HALF,
    INITIAL_RANGES
};

static uint64_t arena_size(const struct arena_geometry *geometry)
{
    return ARENA_SLOTS_OFFSET + 2 * geometry_half(geometry);
}

static struct arena_range initial_range(const struct runtime_process *process, int index)
{
    const struct arena_mappings *mapped = &process->mapped;

    switch (index) {
    case RANGE_HEADER_TO_THREADS:
        return (struct arena_range){0, mapped->threads_end};
    case RANGE_SETS:
        return (struct arena_range){offsetof(struct arena, sets),
                                    mapped->sets_end - offsetof(struct arena, sets)};
    case RANGE_NAMES:
        return (struct arena_range){offsetof(struct arena, names),
                                    mapped->names_end - offsetof(struct arena, names)};
    case RANGE_FIRST_HALF:
        return (struct arena_range){ARENA_SLOTS_OFFSET, PAGE_BYTES};
    default:
        return (struct arena_range){
            ARENA_SLOTS_OFFSET + geometry_half(&process->geometry) + SET_COUNTERS_OFFSET, PAGE_BYTES};
    }
}

/* Unmaps the first `count` ranges, but not the header's page. */
static void unmap_initial_ranges(const struct runtime_process *process, uintptr_t base, int count)
{
    for (int index = 0; index < count; index++) {
        struct arena_range range = initial_range(process, index);
        uint64_t kept = index ? 0 : PAGE_BYTES;

        SYSTEM_CALL(munmap, base + geometry_place(&process->geometry, range.offset) + kept,
                    range.size - kept);
    }
}

static bool map_range(const struct runtime_process *process, long file, uintptr_t base,
                      struct arena_range range, int placing)
{
    uintptr_t address = base + geometry_place(&process->geometry, range.offset);

    if (SYSTEM_CALL(mmap, address, range.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE | placing,
                    file, range.offset) < 0)
        return false;
    SYSTEM_CALL(madvise, address, range.size, MADV_DONTDUMP);
    return true;
}

/* The process has a private page at `base` already. The header replaces that only when all else is mapped. */
static bool map_initial_ranges(const struct runtime_process *process, long file, uintptr_t base)
{
    int count = 0;

    for (; count < INITIAL_RANGES; count++) {
        struct arena_range range = initial_range(process, count);
        uint64_t held = count ? 0 : PAGE_BYTES;

        if (!map_range(process, file, base, (struct arena_range){range.offset + held, range.size - held},
                       MAP_FIXED_NOREPLACE))
            break;
    }
    if (count == INITIAL_RANGES &&
        map_range(process, file, base, (struct arena_range){0, PAGE_BYTES}, MAP_FIXED))
        return true;
    unmap_initial_ranges(process, base, count);
    return false;
}

/* Tries the last arena's address, and then ever nearer to the other mappings, since a sanitizer leaves only
 * some addresses free. `spare` is how many more arenas must fit in between, for forked children. */
static bool map_somewhere(struct runtime_process *process, long file, uint64_t spare)
{
    uint64_t size = arena_size(&process->geometry);
    /* This page was mapped where the kernel chose, and so lies among the other mappings. */
    uintptr_t others = (uintptr_t)process->unforked;

    if (size > system_limit(RLIMIT_FSIZE) || SYSTEM_CALL(ftruncate, file, size) != 0)
        return false;
    if (process->arena_base && map_initial_ranges(process, file, process->arena_base))
        return true;
    for (uint64_t distance = GREATEST_DISTANCE; distance >= (2 + spare) * size;
         distance -= distance / 64 > size ? distance / 64 : size) {
        uintptr_t base = (others - distance) & -PAGE_BYTES;

        if (distance >= others || !system_map_private(base, PAGE_BYTES))
            continue;
        if (map_initial_ranges(process, file, base)) {
            process->arena_base = base;
            return true;
        }
        SYSTEM_CALL(munmap, base, PAGE_BYTES);
    }
    return false;
}

static void choose_stride(const struct runtime_process *process, struct arena_geometry *geometry)
{
    const struct runtime_module *executable = process->executable;
    /* The set's check word follows the executable's counters. */
    uint64_t own = executable ? round_up(executable->counters_size + sizeof(uint64_t), PAGE_BYTES) : 0;
    /* The file is sparse, but growing it past its limit would raise SIGXFSZ. */
    bool is_roomy = system_limit(RLIMIT_FSIZE) / ARENA_MAX_SLOTS / 2 > HEADROOM;

    geometry->library_capacity =
        round_up(2 * process->library_counters_size + (is_roomy ? HEADROOM : TIGHT_HEADROOM), PAGE_BYTES);
    geometry->own_bytes = SET_COUNTERS_OFFSET + own;
    geometry->stride =
        SET_COUNTERS_OFFSET + (own > geometry->library_capacity ? own : geometry->library_capacity);
    geometry->linked_counters = executable ? (uintptr_t)executable->counters : 0;
    /* An executable that was started by running the loader lies just below the stack, with no room for a
     * scratch area above it. */
    geometry->maps_libraries_below =
        geometry->linked_counters > (uintptr_t)process->unforked - GREATEST_DISTANCE;
    geometry->library_used = executable ? 0 : CHECK_WORD_ROOM;
}

/* The first arena gets as many slots as there are addresses for. Later ones must have the same geometry. */
static bool map_arena(struct runtime_process *process, long file)
{
    struct arena_geometry *geometry = &process->geometry;

    if (geometry->slot_capacity)
        return map_somewhere(process, file, 0);
    choose_stride(process, geometry);
    for (geometry->slot_capacity = ARENA_MAX_SLOTS; geometry->slot_capacity >= MIN_SLOTS;
         geometry->slot_capacity /= 2) {
        geometry->check_offset =
            SET_COUNTERS_OFFSET +
            (process->executable ? process->executable->counters_size : geometry_half(geometry));
        if (map_somewhere(process, file, 2))
            return true;
    }
    geometry->slot_capacity = 0;
    return false;
}

/* For lifecycle/release.c, which compares it with the start times of threads. */
static void note_time_of_making(struct runtime_process *process)
{
    struct timespec now = {0};

    if (process_may_release_arena(process))
        SYSTEM_CALL(clock_gettime, CLOCK_BOOTTIME, &now);
    process->mapped.made_at_tick = (uint64_t)now.tv_sec * CLOCK_TICKS_PER_SECOND +
                                   (uint64_t)now.tv_nsec / (1000000000 / CLOCK_TICKS_PER_SECOND);
}

long arena_create(struct runtime_process *process)
{
    long file = SYSTEM_CALL(memfd_create, ARENA_MEMFD_NAME, MFD_CLOEXEC);

    if (file < 0)
        return -1;
    zero_bytes(&process->mapped, sizeof process->mapped);
    process->mapped.threads_end = offsetof(struct arena, threads) + PAGE_BYTES;
    process->mapped.sets_end = offsetof(struct arena, sets) + PAGE_BYTES;
    process->mapped.names_end = offsetof(struct arena, names) + PAGE_BYTES;
    if (!map_arena(process, file)) {
        SYSTEM_CALL(close, file);
        return -1;
    }
    struct arena *arena = (struct arena *)process->arena_base;

    process->mapped.slot_count = 1;
    process->mapped.first_half_end = initial_range(process, RANGE_FIRST_HALF).offset + PAGE_BYTES;
    process->mapped.second_half_end = initial_range(process, RANGE_SECOND_HALF).offset + PAGE_BYTES;
    process->mapped.library_bytes = round_up(process->geometry.library_used, PAGE_BYTES);
    note_time_of_making(process);
    arena->header.magic = ARENA_MAGIC;
    arena->header.version = LAYOUT_VERSION;
    arena->header.stride = process->geometry.stride;
    arena->header.slot_capacity = process->geometry.slot_capacity;
    arena->header.slot_count = 1;
    arena->header.changes = 1;

    /* The modules of earlier arenas keep their entries. */
    arena->header.module_count = process->modules_admitted;
    for (uint32_t index = 0; index < process->modules_admitted; index++)
        arena->modules[index].unloaded = 1;
    for (const struct runtime_module *module = process->modules; module; module = module->next) {
        if (module->admitted)
            module_counters_list(arena, module);
    }
    process->control.arenas_made++;
    /* The release publishes the header and `mapped`, to the collector and to other threads. Threads that call
     * arena_of() before they have armed the process or taken the lock rely on x86 to keep loads in order. */
    __atomic_store_n(&process->control.arena, (uintptr_t)arena, __ATOMIC_RELEASE);
    return file;
}

void arena_unmap(struct runtime_process *process)
{
    if (!process->control.makes_no_calls)
        slots_unmap(process);
    /* Before the tables go: a child that another thread forks meanwhile would read them if it found an
     * arena. */
    process->control.arena = 0;
    if (!process->control.makes_no_calls)
        unmap_initial_ranges(process, process->arena_base, INITIAL_RANGES);
}

/* The page stays, since a thread that is not counting may still be about to add a loss to the header. */
void arena_drop(struct runtime_process *process)
{
    arena_unmap(process);
    system_clear_page(process->arena_base);
}
