#include "collect/arena/memory_allowance.h"

#include "collect/arena/arena_file.h"
#include "collect/limits/free_memory.h"

#include <inttypes.h>

/* An arena that holds less than this, and has never asked for more, is not worth checking at each poll. */
#define WATCHED_BYTES (1U << 20)
/* An arena may take this fraction of the memory that would be free without it. */
#define SHARE_OF_FREE 3
/* From this size on, or from half its share, new threads are told to reuse the pages of ended ones. */
#define MUCH_BYTES (256U << 20)

#define WRITE_HEADER(arena, field, value)                                                                    \
    arena_write(arena, offsetof(struct arena, header.field), value, sizeof(*(value)))

/* The arena may take half of the mappings that the kernel allows. The other half is the program's. */
static uint32_t most_mappings(void)
{
    return (uint32_t)MIN(memory_max_mappings() / 2, UINT32_MAX);
}

/* Gives the bytes of memory that the arena holds. Returns false if there is no process or no arena. */
static bool read_use(const struct proc *proc, int arena, struct arena_allowance *allowance, uint64_t *held)
{
    if (!proc || arena < 0)
        return false;
    arena_read(arena, offsetof(struct arena, header.allowance), allowance, sizeof(*allowance));
    *held = descriptor_allocated_bytes(arena);
    return true;
}

struct filter_counts {
    uint32_t fewest;
    uint32_t most;
};

/* Counts the seccomp filters of each thread, or only of the main one. */
static struct filter_counts count_filters(const struct proc *proc, bool in_all_threads)
{
    g_autoptr(GArray) threads = in_all_threads ? proc_threads(proc) : NULL;
    struct filter_counts counts = {.fewest = UINT32_MAX};

    for (guint i = 0; i < (threads ? threads->len : 1); i++) {
        pid_t tid = threads ? g_array_index(threads, pid_t, i) : proc->pid;
        uint64_t count = 0;

        if (proc_thread_status(proc, tid, "Seccomp_filters", 10, &count))
            counts = (struct filter_counts){MIN(counts.fewest, count), MAX(counts.most, count)};
    }
    counts.fewest = MIN(counts.fewest, counts.most);
    return counts;
}

/*
 * If the process wants it, notes how many filters it has at first, and tells it when there are more. Returns
 * false if the throttle put the check off. The process must not be answered then.
 */
static bool watch_filters(const struct proc *proc, int arena, const struct arena_allowance *allowance,
                          struct throttle *throttle)
{
    bool is_asked = allowance->asked != allowance->answered;
    uint64_t start = throttle_start();

    if (allowance->filter_watch == FILTERS_UNWATCHED || allowance->has_new_filter)
        return true;
    if (!throttle_allows(throttle))
        return false;
    struct filter_counts filters =
        count_filters(proc, is_asked || allowance->filter_watch == FILTERS_TO_COUNT);

    if (allowance->filter_watch == FILTERS_TO_COUNT) {
        WRITE_HEADER(arena, allowance.filters, &filters.fewest);
        WRITE_HEADER(arena, allowance.filter_watch, &(__u16){FILTERS_COUNTED});
    } else if (filters.most > allowance->filters) {
        WRITE_HEADER(arena, allowance.has_new_filter, &(__u16){1});
    }
    throttle_charge(throttle, start);
    return true;
}

/* `answered` is written last, since the process reads the other fields as soon as it sees that change. */
static void grant(pid_t pid, int arena, const struct arena_allowance *allowance, uint64_t held,
                  uint64_t spare)
{
    uint64_t share = (spare + held) / SHARE_OF_FREE;

    WRITE_HEADER(arena, holds_much, &(__u32){held > MIN(share / 2, MUCH_BYTES)});
    if (!allowance->asked)
        return;
    WRITE_HEADER(arena, allowance.bytes, &(__u64){allowance->mapped + share - MIN(share, held)});
    if (!allowance->mappings)
        WRITE_HEADER(arena, allowance.mappings, &(__u32){most_mappings()});
    WRITE_HEADER(arena, allowance.answered, &allowance->asked);
    if (allowance->asked != allowance->answered)
        g_debug("process %d holds %" PRIu64 " bytes of counters, and is allowed %" PRIu64, pid, held, share);
}

bool allowance_renew(const struct proc *proc, int arena, struct throttle *throttle, uint32_t session)
{
    struct arena_allowance allowance;
    uint64_t held;

    if (!read_use(proc, arena, &allowance, &held) || (!allowance.asked && held < WATCHED_BYTES))
        return true;
    uint64_t spare = memory_free_for(proc);

    if (held >= WATCHED_BYTES && held > spare) {
        WRITE_HEADER(arena, losses[ARENA_LOST_MEMORY], &(__u64){1});
        WRITE_HEADER(arena, allowance.stopped_session, &session);
        return false;
    }
    if (watch_filters(proc, arena, &allowance, throttle))
        grant(proc->pid, arena, &allowance, held, spare);
    return true;
}

void allowance_answer(const struct proc *proc, int arena, struct throttle *throttle)
{
    struct arena_allowance allowance;
    uint64_t held;

    if (read_use(proc, arena, &allowance, &held) && allowance.asked != allowance.answered &&
        watch_filters(proc, arena, &allowance, throttle))
        grant(proc->pid, arena, &allowance, held, memory_free_for(proc));
}

bool allowance_awaits_filters(int arena)
{
    struct arena_allowance allowance = {0};

    if (arena >= 0)
        arena_read(arena, offsetof(struct arena, header.allowance), &allowance, sizeof allowance);
    return allowance.filter_watch != FILTERS_UNWATCHED && allowance.asked != allowance.answered;
}
