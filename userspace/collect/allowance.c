#include "collect/allowance.h"

#include "collect/arena_file.h"
#include "collect/memory_limits.h"

#include <sys/stat.h>

/* An arena that holds less, and has not asked for more, is not worth a look at each poll. */
#define WATCHED_BYTES (1U << 20)
#define SHARE_OF_FREE 3
#define MUCH_BYTES (256U << 20)

#define WRITE_HEADER(arena, field, value)                                                                    \
    arena_write(arena, offsetof(struct arena, header.field), value, sizeof(*(value)))

/* The other half is the program's. */
static uint32_t most_mappings(void)
{
    return (uint32_t)MIN(memory_max_mappings() / 2, UINT32_MAX);
}

/* False if there is no arena to look at. */
static bool read_use(const struct proc *proc, int arena, struct arena_allowance *allowance, uint64_t *held)
{
    struct stat status;

    if (!proc || arena < 0 || fstat(arena, &status) != 0)
        return false;
    arena_read(arena, offsetof(struct arena, header.allowance), allowance, sizeof(*allowance));
    *held = (uint64_t)status.st_blocks * S_BLKSIZE;
    return true;
}

static void grant(int arena, const struct arena_allowance *allowance, uint64_t held, uint64_t spare)
{
    uint64_t share = (spare + held) / SHARE_OF_FREE;

    WRITE_HEADER(arena, holds_much, &(__u32){held > MIN(share / 2, MUCH_BYTES)});
    if (!allowance->asked)
        return;
    WRITE_HEADER(arena, allowance.bytes, &(__u64){allowance->mapped + share - MIN(share, held)});
    if (!allowance->mappings)
        WRITE_HEADER(arena, allowance.mappings, &(__u32){most_mappings()});
    WRITE_HEADER(arena, allowance.answered, &allowance->asked);
}

bool allowance_renew(const struct proc *proc, int arena, uint32_t session)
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
    grant(arena, &allowance, held, spare);
    return true;
}

void allowance_answer(const struct proc *proc, int arena)
{
    struct arena_allowance allowance;
    uint64_t held;

    if (read_use(proc, arena, &allowance, &held) && allowance.asked != allowance.answered)
        grant(arena, &allowance, held, memory_free_for(proc));
}
