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

/* For libraries that are loaded later, and for a thread's deeply nested regions. */
#define HEADROOM (4UL << 20)
#define TIGHT_HEADROOM (256UL << 10)
/* The most that the arena takes of an address space that has a limit. */
#define ADDRESS_SPACE_SHARE 8
#define MIN_SLOTS 4
/* Slots are inaccessible until they are needed, or mlockall would fill them all. */
#define FIRST_SLOTS_EXPOSED 8

static uint64_t half_size(const struct geometry *geometry)
{
    return geometry->stride * geometry->slot_capacity;
}

static uint64_t arena_size(const struct geometry *geometry)
{
    return ARENA_SLOTS_OFFSET + 2 * half_size(geometry);
}

/* Growing a file past its limit would raise SIGXFSZ. */
static uint64_t largest_arena(void)
{
    uint64_t address_space = system_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE;
    uint64_t file = system_limit(RLIMIT_FSIZE);

    return address_space < file ? address_space : file;
}

static void choose_stride(const struct process *process, struct geometry *geometry, uint64_t largest)
{
    uint64_t own = process->executable ? process->executable->counters_size : 0;
    /* With no request, it is being made just in case. */
    bool is_roomy = process->request->session && largest / ARENA_MAX_SLOTS / 2 > HEADROOM;
    uint64_t headroom = is_roomy ? HEADROOM : TIGHT_HEADROOM;

    geometry->library_capacity = round_up(2 * process->library_counters_size + headroom, PAGE_BYTES);
    geometry->stride = SET_COUNTERS_OFFSET + (own > geometry->library_capacity ? round_up(own, PAGE_BYTES)
                                                                               : geometry->library_capacity);
    geometry->origin = process->executable ? (uintptr_t)process->executable->counters : 0;
}

static struct arena *map_file(long file, const struct geometry *geometry, uint64_t largest)
{
    if (arena_size(geometry) > largest || SYSTEM_CALL(ftruncate, file, arena_size(geometry)) != 0)
        return NULL;
    struct arena *arena = system_map(0, arena_size(geometry), PROT_NONE, MAP_SHARED | MAP_NORESERVE, file);

    if (arena && SYSTEM_CALL(mprotect, arena, sizeof *arena, PROT_READ | PROT_WRITE) != 0) {
        SYSTEM_CALL(munmap, arena, arena_size(geometry));
        return NULL;
    }
    if (arena)
        SYSTEM_CALL(madvise, arena, arena_size(geometry), MADV_DONTDUMP);
    return arena;
}

static struct arena *map_largest(struct process *process, long file)
{
    struct geometry *geometry = &process->geometry;
    uint64_t largest = largest_arena();

    if (geometry->slot_capacity)
        return map_file(file, geometry, largest);
    choose_stride(process, geometry, largest);
    for (uint32_t slots = ARENA_MAX_SLOTS; slots >= MIN_SLOTS; slots /= 2) {
        geometry->slot_capacity = slots;
        struct arena *arena = map_file(file, geometry, largest);

        if (arena)
            return arena;
    }
    geometry->slot_capacity = 0;
    return NULL;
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

/* Takes the second half along once a library is in it. */
static bool expose_slots(const struct process *process, uint32_t count)
{
    const struct geometry *geometry = &process->geometry;
    char *first = arena_slot(process, 0);
    uint64_t size = geometry->stride * count;

    return SYSTEM_CALL(mprotect, first, size, PROT_READ | PROT_WRITE) == 0 &&
           (!geometry->has_stray_area ||
            SYSTEM_CALL(mprotect, first + half_size(geometry), size, PROT_READ | PROT_WRITE) == 0);
}

long arena_create(struct process *process)
{
    long file = SYSTEM_CALL(memfd_create, ARENA_MEMFD_NAME, MFD_CLOEXEC);
    struct arena *arena = file >= 0 ? map_largest(process, file) : NULL;

    if (!arena) {
        if (file >= 0)
            SYSTEM_CALL(close, file);
        return -1;
    }
    arena->header.magic = ARENA_MAGIC;
    arena->header.version = LAYOUT_VERSION;
    arena->header.stride = process->geometry.stride;
    arena->header.slot_capacity = process->geometry.slot_capacity;
    arena->header.slot_count = 1;
    arena->header.changes = 1;

    /* A forked child keeps its parent's modules in their places. */
    arena->header.module_count = process->modules_admitted;
    for (uint32_t index = 0; index < process->modules_admitted; index++)
        arena->modules[index].unloaded = 1;
    for (const struct module *module = process->modules; module; module = module->next) {
        if (module->admitted)
            list_module(arena, module);
    }
    __atomic_store_n(&process->control.arena, (uintptr_t)arena, __ATOMIC_RELEASE);
    return file;
}

void arena_forget(struct process *process, uint64_t kept)
{
    if (!process->control.makes_no_calls)
        SYSTEM_CALL(munmap, process->control.arena + kept, arena_size(&process->geometry) - kept);
    process->control.arena = 0;
    process->slots_exposed = 0;
}

static bool map_stray_area(struct process *process)
{
    struct geometry *geometry = &process->geometry;
    /* A page for its alignment, and one for a GS base that is a loan. */
    uint64_t size = geometry->library_capacity + 2 * PAGE_BYTES;
    uintptr_t wanted = process->executable ? (geometry->origin + half_size(geometry)) & -PAGE_BYTES : 0;
    char *area = process->control.makes_no_calls ? NULL : system_map_private(wanted, size);

    if (!area)
        return false;
    geometry->has_stray_area = true;
    if (!expose_slots(process, process->slots_exposed)) {
        geometry->has_stray_area = false;
        SYSTEM_CALL(munmap, area, size);
        return false;
    }
    if (!process->executable)
        geometry->origin = (uintptr_t)area - half_size(geometry);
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
        if (module->counters_size > geometry->library_capacity - geometry->library_used ||
            (!geometry->has_stray_area && !map_stray_area(process)))
            return false;
        module->counters_offset += half_size(geometry) + geometry->library_used;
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
    module->control.counter_shift = (int64_t)(process->geometry.origin + module->counters_offset -
                                              SET_COUNTERS_OFFSET - (uintptr_t)module->counters);
    module->control.trace_offset = process->trace_offset;
    module->control.trace_tag = (uint64_t)module->index << TRACE_MODULE_SHIFT;
    list_module(arena, module);
    __atomic_store_n(&arena->header.module_count, process->modules_admitted, __ATOMIC_RELEASE);
    __atomic_fetch_add(&arena->header.changes, 1, __ATOMIC_RELEASE);
    __atomic_store_n(&module->admitted, true, __ATOMIC_RELEASE);
    __atomic_store_n(&module->control.counting_offset, process->counting_offset, __ATOMIC_RELEASE);
    return true;
}

void arena_expose_more(struct process *process, uint32_t count)
{
    uint32_t wanted = process->slots_exposed + count;

    if (wanted > process->geometry.slot_capacity)
        wanted = process->geometry.slot_capacity;
    if (!process->control.makes_no_calls && expose_slots(process, wanted))
        __atomic_store_n(&process->slots_exposed, wanted, __ATOMIC_RELEASE);
}

uint32_t arena_take_slots(struct process *process, uint64_t size)
{
    uint32_t *count = &arena_of(process)->header.slot_count;
    uint32_t wanted = (uint32_t)(round_up(size, process->geometry.stride) / process->geometry.stride);
    uint32_t limit =
        process->control.makes_no_calls ? process->slots_exposed : process->geometry.slot_capacity;

    if (__atomic_load_n(count, __ATOMIC_RELAXED) + wanted > limit)
        return 0;
    uint32_t first = __atomic_fetch_add(count, wanted, __ATOMIC_RELAXED);
    uint32_t last = first + wanted - 1;

    if (last >= __atomic_load_n(&process->slots_exposed, __ATOMIC_ACQUIRE)) {
        struct held_signals held = process_lock(process);

        if (last >= process->slots_exposed)
            arena_expose_more(process, 2 * last - process->slots_exposed + FIRST_SLOTS_EXPOSED);
        process_unlock(process, held);
    }
    return last < process->slots_exposed ? first : 0;
}

uint32_t arena_slot_of(const struct process *process, uintptr_t base)
{
    const struct geometry *geometry = &process->geometry;
    uint64_t offset = base + geometry->origin - SET_COUNTERS_OFFSET - (uintptr_t)arena_slot(process, 0);

    if (!arena_of(process) || offset >= half_size(geometry) || offset % geometry->stride != 0)
        return 0;
    return (uint32_t)(offset / geometry->stride);
}
