/*
 * A counter is addressed as GS plus its own address in its module, so one instruction selects another set
 * for all modules. An executable's code needs no more than that. A library's adds its `counter_shift`, which
 * leads into the arena's second half, where each set has room for the counters of all libraries.
 *
 * With GS at 0, as on a thread that a fiber has just moved to, the same sums must still be harmless. They
 * give the executable's own, unused counters, and for libraries a private stray area.
 */
#include "layout/trace.h"
#include "process.h"

/* For libraries that are loaded later. */
#define HEADROOM (4UL << 20)
#define TIGHT_HEADROOM (256UL << 10)
#define MIN_SLOTS 4
/* How far below the process's other mappings the arena lies, if there is room. They grow towards it. */
#define GREATEST_DISTANCE (8UL << 40)
/* Without an annotated executable, a set's check word comes before the libraries' counters. */
#define CHECK_WORD_ROOM 64

struct arena_range {
    uint64_t offset;
    uint64_t size;
};
/* The header, each table after the first, and each half of the slots: slots.c grows all but the first from
 * here. */
#define FIRST_RANGES 5

static uint64_t arena_size(const struct geometry *geometry)
{
    return ARENA_SLOTS_OFFSET + 2 * geometry_half(geometry);
}

static struct arena_range first_range(const struct process *process, int index)
{
    const struct arena_mappings *mapped = &process->mapped;

    switch (index) {
    case 0:
        return (struct arena_range){0, mapped->threads_end};
    case 1:
        return (struct arena_range){offsetof(struct arena, sets),
                                    mapped->sets_end - offsetof(struct arena, sets)};
    case 2:
        return (struct arena_range){offsetof(struct arena, names),
                                    mapped->names_end - offsetof(struct arena, names)};
    case 3:
        return (struct arena_range){ARENA_SLOTS_OFFSET, PAGE_BYTES};
    default:
        return (struct arena_range){
            ARENA_SLOTS_OFFSET + geometry_half(&process->geometry) + SET_COUNTERS_OFFSET, PAGE_BYTES};
    }
}

/* Leaves the header's page. */
static void unmap_first_ranges(const struct process *process, uintptr_t base, int count)
{
    for (int index = 0; index < count; index++) {
        struct arena_range range = first_range(process, index);
        uint64_t kept = index ? 0 : PAGE_BYTES;

        SYSTEM_CALL(munmap, base + geometry_place(&process->geometry, range.offset) + kept,
                    range.size - kept);
    }
}

static bool map_range(const struct process *process, long file, uintptr_t base, struct arena_range range,
                      int placing)
{
    uintptr_t address = base + geometry_place(&process->geometry, range.offset);

    if (SYSTEM_CALL(mmap, address, range.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE | placing,
                    file, range.offset) < 0)
        return false;
    SYSTEM_CALL(madvise, address, range.size, MADV_DONTDUMP);
    return true;
}

/* The header's page is the process's already. */
static bool map_first_ranges(const struct process *process, long file, uintptr_t base)
{
    int count = 0;

    for (; count < FIRST_RANGES; count++) {
        struct arena_range range = first_range(process, count);
        uint64_t held = count ? 0 : PAGE_BYTES;

        if (!map_range(process, file, base, (struct arena_range){range.offset + held, range.size - held},
                       MAP_FIXED_NOREPLACE))
            break;
    }
    if (count == FIRST_RANGES &&
        map_range(process, file, base, (struct arena_range){0, PAGE_BYTES}, MAP_FIXED))
        return true;
    unmap_first_ranges(process, base, count);
    return false;
}

/* A sanitizer leaves only some addresses free. `spare` is how many more arenas must fit, for forked children.
 */
static bool map_somewhere(struct process *process, long file, uint64_t spare)
{
    uint64_t size = arena_size(&process->geometry);
    uintptr_t others = (uintptr_t)process->unforked;

    if (size > system_limit(RLIMIT_FSIZE) || SYSTEM_CALL(ftruncate, file, size) != 0)
        return false;
    if (process->arena_base && map_first_ranges(process, file, process->arena_base))
        return true;
    for (uint64_t distance = GREATEST_DISTANCE; distance >= (2 + spare) * size;
         distance -= distance / 64 > size ? distance / 64 : size) {
        uintptr_t base = (others - distance) & -PAGE_BYTES;

        if (distance >= others || !system_map_private(base, PAGE_BYTES))
            continue;
        if (map_first_ranges(process, file, base)) {
            process->arena_base = base;
            return true;
        }
        SYSTEM_CALL(munmap, base, PAGE_BYTES);
    }
    return false;
}

static void choose_stride(const struct process *process, struct geometry *geometry)
{
    const struct module *executable = process->executable;
    uint64_t own = executable ? round_up(executable->counters_size + sizeof(uint64_t), PAGE_BYTES) : 0;
    /* The file is sparse, but growing it past its limit would raise SIGXFSZ. */
    bool is_roomy = system_limit(RLIMIT_FSIZE) / ARENA_MAX_SLOTS / 2 > HEADROOM;

    geometry->library_capacity =
        round_up(2 * process->library_counters_size + (is_roomy ? HEADROOM : TIGHT_HEADROOM), PAGE_BYTES);
    geometry->own_bytes = SET_COUNTERS_OFFSET + own;
    geometry->stride =
        SET_COUNTERS_OFFSET + (own > geometry->library_capacity ? own : geometry->library_capacity);
    geometry->origin = executable ? (uintptr_t)executable->counters : 0;
    /* An executable that the loader was asked to run lies just below the stack, with no room for a stray area
     * above. */
    geometry->maps_libraries_below = geometry->origin > (uintptr_t)process->unforked - GREATEST_DISTANCE;
    geometry->library_used = executable ? 0 : CHECK_WORD_ROOM;
}

static bool map_arena(struct process *process, long file)
{
    struct geometry *geometry = &process->geometry;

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

static void list_module(struct arena *arena, const struct module *module)
{
    struct arena_module *entry = &arena->modules[module->index];

    entry->control = (uintptr_t)&module->control;
    entry->counters_offset = module->counters_offset;
    entry->counters_size = module->counters_size;
    entry->identity = survey_identity(module);
    __atomic_store_n(&entry->unloaded, 0, __ATOMIC_RELEASE);
}

long arena_create(struct process *process)
{
    long file = SYSTEM_CALL(memfd_create, ARENA_MEMFD_NAME, MFD_CLOEXEC);

    if (file < 0)
        return -1;
    for (size_t i = 0; i < sizeof process->mapped; i++)
        ((volatile char *)&process->mapped)[i] = 0;
    process->mapped.threads_end = offsetof(struct arena, threads) + PAGE_BYTES;
    process->mapped.sets_end = offsetof(struct arena, sets) + PAGE_BYTES;
    process->mapped.names_end = offsetof(struct arena, names) + PAGE_BYTES;
    if (!map_arena(process, file)) {
        SYSTEM_CALL(close, file);
        return -1;
    }
    struct arena *arena = (struct arena *)process->arena_base;

    process->mapped.slot_count = 1;
    process->mapped.first_half_end = first_range(process, 3).offset + PAGE_BYTES;
    process->mapped.second_half_end = first_range(process, 4).offset + PAGE_BYTES;
    process->mapped.library_bytes = round_up(process->geometry.library_used, PAGE_BYTES);
    release_note_new_arena(process);
    arena->header.magic = ARENA_MAGIC;
    arena->header.version = LAYOUT_VERSION;
    arena->header.stride = process->geometry.stride;
    arena->header.slot_capacity = process->geometry.slot_capacity;
    arena->header.slot_count = 1;
    arena->header.changes = 1;

    /* Modules keep their places from one arena to the next, since a twin may hold the address of a counter.
     */
    arena->header.module_count = process->modules_admitted;
    for (uint32_t index = 0; index < process->modules_admitted; index++)
        arena->modules[index].unloaded = 1;
    for (const struct module *module = process->modules; module; module = module->next) {
        if (module->admitted)
            list_module(arena, module);
    }
    process->control.arenas_made++;
    __atomic_store_n(&process->control.arena, (uintptr_t)arena, __ATOMIC_RELEASE);
    return file;
}

void arena_unmap(struct process *process)
{
    if (!process->control.makes_no_calls)
        slots_unmap(process);
    /* Before the tables go: a child that another thread forks meanwhile reads them if it finds an arena. */
    process->control.arena = 0;
    if (!process->control.makes_no_calls)
        unmap_first_ranges(process, process->arena_base, FIRST_RANGES);
}

/* A thread that does not count may still be about to add a loss to the header. */
void arena_drop(struct process *process)
{
    arena_unmap(process);
    system_clear_page(process->arena_base);
}

/* With a page for its alignment, and room for a GS base that is a loan's number. */
static bool grow_stray_area(struct process *process, uint64_t library_bytes)
{
    struct geometry *geometry = &process->geometry;
    uint64_t size = library_bytes + PAGE_BYTES + INHERITANCE_NUMBERS;

    if (size <= geometry->stray_bytes)
        return true;
    if (process->control.makes_no_calls)
        return false;
    /* A plain executable has no counters to go by. Below the arena there is room to grow. */
    if (!geometry->stray_bytes && !process->executable)
        geometry->origin =
            process->arena_base - 2 * geometry->stride - INHERITANCE_NUMBERS - geometry_half(geometry);
    uintptr_t start = (geometry->origin + geometry_library_distance(geometry)) & -PAGE_BYTES;

    if (!system_map_private(start + geometry->stray_bytes, size - geometry->stray_bytes))
        return false;
    geometry->stray_bytes = size;
    return true;
}

/* A library that is loaded again and again must not use up the room. */
static bool take_old_place(const struct process *process, struct module *module)
{
    uint64_t identity = survey_identity(module);

    for (uint32_t index = 0; identity && index < process->modules_admitted; index++) {
        const struct arena_module *entry = &arena_of(process)->modules[index];

        if (entry->unloaded && entry->identity == identity && entry->counters_size == module->counters_size) {
            module->index = index;
            module->counters_offset = entry->counters_offset;
            return true;
        }
    }
    return false;
}

static bool take_new_place(struct process *process, struct module *module)
{
    struct geometry *geometry = &process->geometry;

    if (process->modules_admitted == ARENA_MAX_MODULES)
        return false;
    module->counters_offset = SET_COUNTERS_OFFSET;
    if (!module->is_executable) {
        uint64_t bytes = round_up(geometry->library_used + module->counters_size, PAGE_BYTES);

        if (bytes > geometry->library_capacity || !grow_stray_area(process, bytes) ||
            !slots_map_libraries(process, bytes))
            return false;
        module->counters_offset += geometry_half(geometry) + geometry->library_used;
        geometry->library_used += module->counters_size;
    }
    module->index = process->modules_admitted++;
    return true;
}

bool arena_admit(struct process *process, struct module *module)
{
    struct arena *arena = arena_of(process);

    if (!take_old_place(process, module) && !take_new_place(process, module))
        return false;
    uint64_t place = geometry_place(&process->geometry, ARENA_SLOTS_OFFSET + module->counters_offset);

    module->control.counter_shift = (int64_t)(process->geometry.origin + place - ARENA_SLOTS_OFFSET -
                                              SET_COUNTERS_OFFSET - (uintptr_t)module->counters);
    module->control.check_offset =
        (int64_t)(process->geometry.origin + process->geometry.check_offset - SET_COUNTERS_OFFSET);
    module->control.trace_offset = process->trace_offset;
    module->control.trace_tag = (uint64_t)module->index << TRACE_MODULE_SHIFT;
    list_module(arena, module);
    __atomic_store_n(&arena->header.module_count, process->modules_admitted, __ATOMIC_RELEASE);
    __atomic_fetch_add(&arena->header.changes, 1, __ATOMIC_RELEASE);
    __atomic_store_n(&module->admitted, true, __ATOMIC_RELEASE);
    __atomic_store_n(&module->control.counting_offset, process->counting_offset, __ATOMIC_RELEASE);
    return true;
}

uint32_t arena_slot_of(const struct process *process, uintptr_t base)
{
    const struct geometry *geometry = &process->geometry;
    uint64_t offset = base + geometry->origin - SET_COUNTERS_OFFSET - (uintptr_t)arena_slot(process, 0);

    if (!arena_of(process) || offset >= geometry->stride * process->mapped.slot_count ||
        offset % geometry->stride != 0)
        return 0;
    return (uint32_t)(offset / geometry->stride);
}
