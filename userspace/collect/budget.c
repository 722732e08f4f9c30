#include "collect/budget.h"

#include "collect/moment.h"

#include <sys/stat.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (1024 * MIB)

/* For one turn, and for all the turns of a process that has left. */
#define COUNTS_TIME (5 * NS_PER_SECOND)
#define TARGETS_TIME (4 * NS_PER_SECOND)
#define INTERVALS_TIME NS_PER_SECOND
#define TIME_PER_MIB (20 * NS_PER_MS)
#define MAX_EXTRA_TIME (25 * NS_PER_SECOND)
#define BASE_MEMORY (128 * MIB)
#define MEMORY_PER_BYTE 3
#define COUNTS_WRITTEN (16 * GIB)
#define EXTRAS_WRITTEN (8 * GIB)
#define SYMBOLS_TIME (5 * NS_PER_SECOND)
#define SYMBOLS_FREE_TIME (20 * NS_PER_MS)
#define SYMBOLS_MEMORY (512 * MIB)

static uint64_t turn_so_far(const struct process_budget *budget)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) - budget->turn_start_ns;
}

void budget_begin_turn(struct process_budget *budget, int arena, uint64_t turn_ns)
{
    struct stat status;

    if (fstat(arena, &status) == 0)
        budget->arena_bytes = MAX(budget->arena_bytes, (uint64_t)status.st_blocks * S_BLKSIZE);
    budget->turn_start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    budget->turn_ns = turn_ns;
}

uint64_t budget_end_turn(struct process_budget *budget, uint64_t written_bytes)
{
    uint64_t taken_ns = turn_so_far(budget);

    budget->leaving_ns += budget->is_leaving ? taken_ns : 0;
    budget->written_bytes += written_bytes;
    return taken_ns;
}

bool budget_turn_is_over(const struct process_budget *budget)
{
    return turn_so_far(budget) >= budget->turn_ns;
}

static const char *check(const struct process_budget *budget, uint64_t time_ns, uint64_t memory,
                         uint64_t written_bytes)
{
    uint64_t extra_ns = MIN(budget->arena_bytes / MIB * TIME_PER_MIB, MAX_EXTRA_TIME);

    if (budget->leaving_ns + turn_so_far(budget) > time_ns + extra_ns)
        return "reading it took too long";
    if (memory > BASE_MEMORY + MEMORY_PER_BYTE * budget->arena_bytes)
        return "it took too much of the collector's memory";
    return budget->written_bytes > written_bytes ? "it took too much room in the recording" : NULL;
}

const char *budget_check_counts(const struct process_budget *budget, uint64_t memory)
{
    return check(budget, COUNTS_TIME, memory, COUNTS_WRITTEN);
}

const char *budget_check_intervals(const struct process_budget *budget, uint64_t memory)
{
    return check(budget, INTERVALS_TIME, memory, EXTRAS_WRITTEN);
}

const char *budget_check_targets(const struct process_budget *budget, uint64_t memory)
{
    return check(budget, TARGETS_TIME, memory, EXTRAS_WRITTEN);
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
