#include "dispatcher/tables.h"

#include "system/system_call.h"

#define BIT_COUNT_TABLES 4

static uintptr_t vector_at(int vector)
{
    return (uintptr_t)machine_vectors + (uintptr_t)vector * MACHINE_VECTOR_BYTES;
}

/* Other threads read the tables meanwhile. Either value will do for them, since a landing checks itself. */
void tables_forget_landings(void)
{
    for (int i = 0; i < DISPATCH_TABLE_SIZE; i++) {
        ((volatile uintptr_t *)DISPATCH_RETURNS)[i] = vector_at(VECTOR_RETURN);
        ((volatile uintptr_t *)DISPATCH_JUMPS)[i] = vector_at(VECTOR_JUMP);
    }
}

bool tables_map(void)
{
    if (!system_map_private(DISPATCH_AREA, DISPATCH_AREA_BYTES))
        return false;
    SYSTEM_CALL(madvise, DISPATCH_RETURNS, DISPATCH_AREA + DISPATCH_AREA_BYTES - DISPATCH_RETURNS,
                MADV_POPULATE_WRITE);
    for (int vector = 0; vector < VECTOR_COUNT; vector++)
        ((uintptr_t *)DISPATCH_VECTORS)[vector] = vector_at(vector);
    for (unsigned i = 0; i < BIT_COUNT_TABLES * 256; i++)
        ((uint8_t *)DISPATCH_BIT_COUNTS)[i] = (uint8_t)__builtin_popcount(i & ((1U << (1U << i / 256)) - 1));
    tables_forget_landings();
    /* With an old length of 0, this makes a second mapping of the same page. */
    return SYSTEM_CALL(mremap, translated.runtime.launch_page, 0, CONTROL_GATE_PAGE,
                       MREMAP_MAYMOVE | MREMAP_FIXED, DISPATCH_GATE) == DISPATCH_GATE;
}

void tables_watch_call(long number)
{
    ((volatile uint8_t *)DISPATCH_SYSTEM_CALLS)[number] = 1;
}

void tables_watch_all_calls(void)
{
    for (long number = 0; number < (long)PAGE_BYTES; number++)
        tables_watch_call(number);
}

void tables_add_landing(enum twin_entry_kind kind, uintptr_t address, uintptr_t entered)
{
    if (kind == ENTRY_RETURN)
        ((volatile uintptr_t *)DISPATCH_RETURNS)[address % DISPATCH_TABLE_SIZE] =
            entered - RETURN_LANDING_BYTES;
    else
        ((volatile uintptr_t *)DISPATCH_JUMPS)[address % DISPATCH_TABLE_SIZE] = entered - JUMP_LANDING_BYTES;
}
