/*
 * Cores with private caches and a TLB, around a shared LLC. The caches write back and allocate on a write. No
 * level holds all that another does: a miss fills every level on its way, and an eviction touches no other
 * copy. A dirty line goes to the next level that has it, without counting as a use there, or else to DRAM.
 */
#pragma once

#include "analysis/cachesim/cache.h"
#include "analysis/cachesim/working_set.h"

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
    uint64_t page_tag;
    struct cache_slot *slot;
    struct cache_slot *page;
};

#define HINT_BITS 12
#define PAGE_HINTS 2048

struct core {
    struct hint hints[1 << HINT_BITS];
    struct cache_slot *page_hints[PAGE_HINTS];
    struct hierarchy *hierarchy;
    struct cache l1i, l1d, l2, tlb;
    uint32_t number;
    uint32_t user;      /* a thread */
    uint64_t last_turn; /* when one was last given it */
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
    struct patchwork patchwork;
} Hierarchy;

struct hierarchy *hierarchy_new(const struct cache_model *model);
void hierarchy_free(struct hierarchy *hierarchy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hierarchy, hierarchy_free)

/* The thread's own; or a new one; or, with its caches as they are, the one that has been idle longest. */
struct core *hierarchy_core(struct hierarchy *hierarchy, uint32_t thread);
struct account hierarchy_new_account(struct hierarchy *hierarchy);
/* Those that DRAM is still to get. */
uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy);

/*
 * An instruction's way of accessing data, in one process and for one account. All that is the same each time
 * is worked out beforehand.
 */
struct data_site {
    uint64_t salt;
    uint64_t last;  /* the process's space, plus the size less 1 */
    uint64_t clean; /* TAG_DIRTY if it only reads */
    struct account *account;
};

/* Likewise for a line of code, and for one core. */
struct code_line {
    uint64_t tag;
    struct cache_slot *slot; /* where it last was */
    struct account *account;
};

/* The slow paths of a turn. They return the clock. */
uint64_t core_access(struct core *core, const struct data_site *access, uint64_t address, uint64_t clock);
uint64_t core_touch(struct core *core, const struct data_site *access, uint64_t line, uint64_t clock);
void core_fetch(struct core *core, struct code_line *code);

/* A stretch of one thread's work. It is meant to live in registers. */
struct turn {
    struct core *core;
    uint64_t clock;
    uint64_t space; /* is added to a process's addresses, to set them apart from those of others */
    unsigned line_shift;
};

#define ADDRESS_BITS 47
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)

static inline struct turn turn_begin(struct core *core, uint32_t process)
{
    return (struct turn){core, core->hierarchy->clock, (uint64_t)process << ADDRESS_BITS,
                         core->hierarchy->line_shift};
}

static inline void turn_end(const struct turn *turn)
{
    turn->core->hierarchy->clock = turn->clock;
}

static inline uint64_t turn_line(const struct turn *turn, uint64_t address)
{
    return (address + turn->space) >> turn->line_shift;
}

/* `size` is not 0. */
static inline struct data_site turn_plan_access(const struct turn *turn, uint32_t size, bool writes,
                                                struct account *account)
{
    return (struct data_site){account->salt, turn->space + size - 1, writes ? 0 : TAG_DIRTY, account};
}

static inline struct code_line turn_plan_fetch(const struct turn *turn, uint64_t line,
                                               struct account *account)
{
    return (struct code_line){tag_of(line), turn->core->l1i.slots, account};
}

static inline struct hint *core_hint(struct core *core, uint64_t key)
{
    return &core->hints[hash_of(key, HINT_BITS)];
}

/* If so, it notes the use. A write to a dirty line is a hit like any other, since no other core has that. */
CACHE_INLINE bool hint_hits(const struct hint *hint, const struct data_site *access, uint64_t line,
                            uint64_t *clock)
{
    if (G_UNLIKELY(hint->key != line + access->salt ||
                   (hint->slot->tag | access->clean) != tag_of(line) + TAG_DIRTY ||
                   hint->page->tag != hint->page_tag))
        return false;
    hint->slot->time = hint->page->time = *clock += CLOCK_STEP;
    return true;
}

/* The first line's hint is never the next one's, so an access that spans lines takes the slow path. */
CACHE_INLINE void turn_access(struct turn *turn, const struct data_site *access, uint64_t address)
{
    const struct hint *hint = core_hint(turn->core, turn_line(turn, address) + access->salt);

    if (G_UNLIKELY(!hint_hits(hint, access, (address + access->last) >> turn->line_shift, &turn->clock)))
        turn->clock = core_access(turn->core, access, address, turn->clock);
}

CACHE_INLINE void turn_fetch(struct turn *turn, struct code_line *code)
{
    if (G_UNLIKELY(code->slot->tag != code->tag))
        core_fetch(turn->core, code);
    code->slot->time = turn->clock += CLOCK_STEP;
}
