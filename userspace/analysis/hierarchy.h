/*
 * Cores with private caches and a TLB, around a shared LLC. The caches write back and allocate on a write. No
 * level holds all that another does: a miss fills every level on its way, and an eviction touches no other
 * copy. A dirty line goes to the next level that has it, without counting as a use there, or else to DRAM.
 */
#pragma once

#include "analysis/cache.h"
#include "analysis/working_set.h"

enum cache_count {
    COUNT_INSTRUCTIONS,
    COUNT_LOADS,
    COUNT_STORES,
    COUNT_COPIED_LINES,
    /* The hierarchy counts these, in lines: */
    COUNT_L1D_MISSES,
    COUNT_L2_MISSES,
    COUNT_LLC_MISSES,
    COUNT_L1I_MISSES,
    COUNT_L2_FETCH_MISSES,
    COUNT_LLC_FETCH_MISSES,
    COUNT_TLB_MISSES,
    COUNT_INVALIDATIONS,
    COUNT_DRAM_WRITES,
    CACHE_COUNTS,
};
#define COUNT_STATIC COUNT_COPIED_LINES /* those before it follow from a stretch's executions */

static inline uint64_t cache_accesses(const uint64_t *counts)
{
    return counts[COUNT_LOADS] + counts[COUNT_STORES] + counts[COUNT_COPIED_LINES];
}

/* Whom accesses are charged to. */
struct account {
    uint64_t salt; /* tells accounts apart in hints */
    uint64_t counts[CACHE_COUNTS];
    struct working_set data;
};

/* Says that a line is in an account's working set already, and where it and its page last were. */
struct hint {
    uint64_t key; /* the line, mixed with the account's salt */
    uint32_t slot;
    uint32_t page_slot;
};

#define DATA_HINTS 2048
#define FETCH_HINTS 1024

struct core {
    struct hierarchy *hierarchy;
    struct cache l1i, l1d, l2, tlb;
    uint32_t user;      /* a thread */
    uint64_t last_turn; /* when one was last given it */
    struct hint data_hints[DATA_HINTS];
    uint32_t fetch_hints[FETCH_HINTS]; /* slots */
};

typedef struct hierarchy {
    struct cache_model model;
    struct cache llc;
    GPtrArray *cores;
    /* With several cores, how many private copies there are of the lines that share each hash. */
    uint32_t *copies;
    uint64_t clock;
    uint64_t turns;
    uint64_t accounts;
    uint64_t handovers; /* of a core to another thread */
    unsigned line_shift;
    unsigned page_shift; /* from lines */
    struct allowance allowance;
} Hierarchy;

struct hierarchy *hierarchy_new(const struct cache_model *model);
void hierarchy_free(struct hierarchy *hierarchy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hierarchy, hierarchy_free)

/* The thread's own; or a new one; or, with its caches as they are, the one that has been idle longest. */
struct core *hierarchy_core(struct hierarchy *hierarchy, uint32_t thread);
struct account hierarchy_new_account(struct hierarchy *hierarchy);
/* Those that DRAM is still to get. */
uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy);

/* The slow paths of a turn. `write` is 0 or TAG_DIRTY. */
void core_access(struct core *core, uint64_t line, uint64_t write, struct account *account, uint64_t time);
void core_fetch(struct core *core, uint64_t line, struct account *account, uint64_t time);

/* A stretch of one thread's work. It is meant to live in registers. */
struct turn {
    struct core *core;
    uint64_t clock;
    uint64_t space; /* sets a process's lines apart from those of others */
    uint64_t offset_mask;
    unsigned line_shift;
    unsigned page_shift;
};

#define ADDRESS_BITS 47
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)
/* Above the address in a line's number. With the dirty bit, a tag then stays below TAG_EMPTY. */
#define SPACE_SHIFT (ADDRESS_BITS - 3)
#define SPACE_MASK ((UINT64_C(1) << (62 - SPACE_SHIFT)) - 1)

static inline struct turn turn_begin(struct core *core, uint32_t process)
{
    const struct hierarchy *hierarchy = core->hierarchy;

    return (struct turn){core,
                         hierarchy->clock,
                         (process & SPACE_MASK) << SPACE_SHIFT,
                         hierarchy->model.line - 1,
                         hierarchy->line_shift,
                         hierarchy->page_shift};
}

static inline void turn_end(const struct turn *turn)
{
    turn->core->hierarchy->clock = turn->clock;
}

static inline uint64_t turn_line(const struct turn *turn, uint64_t address)
{
    return (address & ADDRESS_MASK) >> turn->line_shift | turn->space;
}

static inline void turn_touch(struct turn *turn, uint64_t line, uint64_t write, struct account *account)
{
    struct core *core = turn->core;
    uint64_t key = line ^ account->salt;
    struct hint hint = core->data_hints[key % DATA_HINTS];

    turn->clock += CLOCK_STEP;
    /* A dirty line is in no other core. */
    if (G_LIKELY(hint.key == key &&
                 (core->l1d.tags[hint.slot] | (write ^ TAG_DIRTY)) == (tag_of(line) | TAG_DIRTY) &&
                 core->tlb.tags[hint.page_slot] == tag_of(line >> turn->page_shift))) {
        core->l1d.uses[hint.slot] = turn->clock;
        core->tlb.uses[hint.page_slot] = turn->clock;
    } else {
        core_access(core, line, write, account, turn->clock);
    }
}

/* How many lines follow the first. Here and in the next, `size` is not 0. */
static inline uint64_t turn_span(const struct turn *turn, uint64_t address, uint64_t size)
{
    return ((address & turn->offset_mask) + size - 1) >> turn->line_shift;
}

static inline void turn_access(struct turn *turn, uint64_t address, uint64_t size, bool writes,
                               struct account *account)
{
    uint64_t line = turn_line(turn, address);
    uint64_t more = turn_span(turn, address, size);

    turn_touch(turn, line, writes, account);
    for (; G_UNLIKELY(more); more--)
        turn_touch(turn, ++line, writes, account);
}

static inline void turn_fetch(struct turn *turn, uint64_t line, struct account *account)
{
    struct core *core = turn->core;
    uint32_t slot = core->fetch_hints[line % FETCH_HINTS];

    turn->clock += CLOCK_STEP;
    if (G_LIKELY(core->l1i.tags[slot] == tag_of(line)))
        core->l1i.uses[slot] = turn->clock;
    else
        core_fetch(core, line, account, turn->clock);
}
