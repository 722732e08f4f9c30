#include "collect/limits/store_budget.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (1024 * MIB)

#define MAX_EXTRA_TIME (25 * NS_PER_SECOND)
#define BASE_MEMORY (128 * MIB)
#define MEMORY_PER_BYTE 3
#define SYMBOLS_TIME (5 * NS_PER_SECOND)
/* Only the time beyond this is charged for each file, so that many small files do not use up the budget. */
#define SYMBOLS_FREE_TIME (20 * NS_PER_MS)
#define SYMBOLS_MEMORY (512 * MIB)

/*
 * The time limit is for one slice. Once a process is retired it is for all its remaining slices together,
 * since the recording cannot end until those are done.
 */
static const struct {
    uint64_t base_ns;
    uint64_t per_mib_ns; /* for each MiB of arena; high for targets, where every 64 bytes make a row */
    uint64_t written_bytes;
} limits[BUDGET_PURPOSES] = {
    [BUDGET_COUNTS] = {2 * NS_PER_SECOND, 20 * NS_PER_MS, 16 * GIB},
    [BUDGET_INTERVALS] = {NS_PER_SECOND, 20 * NS_PER_MS, 8 * GIB},
    [BUDGET_TARGETS] = {2 * NS_PER_SECOND, 200 * NS_PER_MS, 8 * GIB},
};

void budget_begin_slice(struct process_budget *budget, enum budget_purpose purpose, int arena,
                        uint64_t slice_ns)
{
    uint64_t arena_bytes = descriptor_allocated_bytes(arena);

    budget->arena_bytes = MAX(budget->arena_bytes, arena_bytes);
    budget->slice_start_ns = budget->purpose_start_ns = thread_cpu_ns();
    budget->slice_ns = slice_ns;
    budget->purpose = purpose;
}

void budget_change_purpose(struct process_budget *budget, enum budget_purpose purpose)
{
    uint64_t now = thread_cpu_ns();

    budget->retired_ns[budget->purpose] += budget->is_retired ? now - budget->purpose_start_ns : 0;
    budget->purpose_start_ns = now;
    budget->purpose = purpose;
}

uint64_t budget_end_slice(struct process_budget *budget, uint64_t written_bytes)
{
    budget_change_purpose(budget, BUDGET_COUNTS);
    budget->written_bytes += written_bytes;
    return budget->purpose_start_ns - budget->slice_start_ns;
}

bool budget_slice_is_over(const struct process_budget *budget)
{
    return thread_cpu_ns() - budget->slice_start_ns >= budget->slice_ns;
}

const char *budget_check(const struct process_budget *budget, uint64_t memory)
{
    enum budget_purpose purpose = budget->purpose;
    uint64_t extra_ns = MIN(budget->arena_bytes / MIB * limits[purpose].per_mib_ns, MAX_EXTRA_TIME);

    if (budget->retired_ns[purpose] + (thread_cpu_ns() - budget->purpose_start_ns) >
        limits[purpose].base_ns + extra_ns)
        return "reading it took too long";
    if (memory > BASE_MEMORY + MEMORY_PER_BYTE * budget->arena_bytes)
        return "it took too much of the collector's memory";
    return budget->written_bytes > limits[purpose].written_bytes ? "it took too much room in the recording"
                                                                 : NULL;
}

bool budget_allows_symbols(const struct process_budget *budget)
{
    return budget->symbols_ns < SYMBOLS_TIME && budget->symbols_bytes < SYMBOLS_MEMORY;
}

void budget_charge_symbols(struct process_budget *budget, uint64_t time_ns, uint64_t bytes)
{
    budget->symbols_ns += time_ns - MIN(time_ns, SYMBOLS_FREE_TIME);
    budget->symbols_bytes += bytes;
}
