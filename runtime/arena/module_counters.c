#include "arena/module_counters.h"

#include "arch/arch.h"
#include "arena/slots.h"
#include "layout/symbols.h"
#include "layout/trace.h"
#include "state/arena_access.h"
#include "state/geometry.h"
#include "system/system_call.h"
#include "system/utility.h"

void module_counters_list(struct arena *arena, const struct runtime_module *module)
{
    struct arena_module *entry = &arena->modules[module->index];

    entry->control = (uintptr_t)&module->control;
    entry->counters_offset = module->counters_offset;
    entry->counters_size = module->counters_size;
    entry->identity = module->anchor->identity;
    /* The release pairs with the collector's read of the entry, and publishes the fields above. */
    __atomic_store_n(&entry->unloaded, 0, __ATOMIC_RELEASE);
}

/* See counter_base.h. The area has a page more for its alignment, and room for a base that is an
 * inheritance's number. */
static bool grow_scratch_area(struct runtime_process *process, uint64_t library_bytes)
{
    struct arena_geometry *geometry = &process->geometry;
    uint64_t size = library_bytes + PAGE_BYTES + INHERITANCE_NUMBERS;

    if (size <= geometry->scratch_bytes)
        return true;
    if (process->control.makes_no_calls)
        return false;
    /* A plain executable has no counters, so any address will do. This one puts the scratch area below the
     * arena, where it has room to grow. */
    if (!geometry->scratch_bytes && !process->executable)
        geometry->linked_counters =
            process->arena_base - 2 * geometry->stride - INHERITANCE_NUMBERS - geometry_half(geometry);
    if (!system_map_private(geometry_scratch_start(geometry) + geometry->scratch_bytes,
                            size - geometry->scratch_bytes))
        return false;
    geometry->scratch_bytes = size;
    return true;
}

/* A library that is loaded again and again must not use up the room. */
static bool take_old_place(const struct runtime_process *process, struct runtime_module *module)
{
    uint64_t identity = module->anchor->identity;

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

static bool take_new_place(struct runtime_process *process, struct runtime_module *module)
{
    struct arena_geometry *geometry = &process->geometry;

    if (process->modules_admitted == ARENA_MAX_MODULES)
        return false;
    module->counters_offset = SET_COUNTERS_OFFSET;
    if (!module->is_executable) {
        uint64_t bytes = round_up(geometry->library_used + module->counters_size, PAGE_BYTES);

        if (bytes > geometry->library_capacity || !grow_scratch_area(process, bytes) ||
            !slots_map_libraries(process, bytes))
            return false;
        module->counters_offset += geometry_half(geometry) + geometry->library_used;
        geometry->library_used += module->counters_size;
    }
    module->index = process->modules_admitted++;
    return true;
}

bool module_counters_admit(struct runtime_process *process, struct runtime_module *module)
{
    struct arena *arena = arena_of(process);

    if (!take_old_place(process, module) && !take_new_place(process, module))
        return false;
    uint64_t place = geometry_place(&process->geometry, ARENA_SLOTS_OFFSET + module->counters_offset);

    module->control.counter_shift = (int64_t)(process->geometry.linked_counters + place - ARENA_SLOTS_OFFSET -
                                              SET_COUNTERS_OFFSET - (uintptr_t)module->counters);
    module->control.check_offset =
        (int64_t)(process->geometry.linked_counters + process->geometry.check_offset - SET_COUNTERS_OFFSET);
    module->control.trace_offset = process->trace_offset;
    module->control.trace_tag = (uint64_t)module->index << TRACE_MODULE_SHIFT;
    module_counters_list(arena, module);
    /* The release pairs with the collector's read of the count, and then of the entries. */
    __atomic_store_n(&arena->header.module_count, process->modules_admitted, __ATOMIC_RELEASE);
    arena_announce_change(arena);
    /* Each of these lets other threads into the module's twins: the first through the runtime's answer, the
     * second through the gates. The releases publish the fields above. Their readers use plain loads, which
     * relies on x86 to keep loads in order. */
    __atomic_store_n(&module->admitted, true, __ATOMIC_RELEASE);
    __atomic_store_n(&module->control.counting_offset, process->counting_offset, __ATOMIC_RELEASE);
    return true;
}
