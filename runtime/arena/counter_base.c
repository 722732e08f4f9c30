#include "arena/counter_base.h"

#include "arch/arch.h"
#include "layout/symbols.h"

uint32_t counter_base_slot(const struct runtime_process *process, uintptr_t base)
{
    const struct arena_geometry *geometry = &process->geometry;
    uint64_t offset = base - counter_base_for_slot(process, 0);

    if (!arena_of(process) || offset >= geometry->stride * process->mapped.slot_count ||
        offset % geometry->stride != 0)
        return 0;
    return (uint32_t)(offset / geometry->stride);
}

bool counter_base_is_ours(const struct runtime_process *process)
{
    if (!process->has_counter_base || process->uses_counter_base)
        return false;
    uintptr_t base = arch_counter_base();

    return base < INHERITANCE_NUMBERS || counter_base_slot(process, base);
}
