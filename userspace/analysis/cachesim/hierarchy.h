/*
 * The simulated machine: cores with private caches and a TLB, around a shared LLC.
 *
 * The caches write back, and allocate on a write. They are not inclusive: a miss fills every level on its
 * way, and an eviction touches no other copy. A dirty line goes to the next level that has it, without
 * counting as a use there, or else to DRAM. A write takes the line from all other cores.
 *
 * Nearly every access hits in the L1D and the TLB, and is to a line that is already in its working set. So
 * each core has a table of recent lines, each of which vouches for all three. That path is inline, at
 * the end of this file, and hierarchy.c has the rest.
 */
#pragma once

#include "analysis/cachesim/cache.h"
#include "analysis/cachesim/working_set.h"

enum cache_count {
    COUNT_INSTRUCTIONS,
    COUNT_LOADS,
    COUNT_STORES,
    COUNT_COPIED_LINES,
    /* The caller counts those above. The hierarchy counts these, in lines: */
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
/* The counts before this are the same for each execution of a subblock, ranges aside. */
#define COUNT_STATIC COUNT_COPIED_LINES

static inline uint64_t cache_accesses(const uint64_t *counts)
{
    return counts[COUNT_LOADS] + counts[COUNT_STORES] + counts[COUNT_COPIED_LINES];
}

/* The results for some part of the code. The caller says for each access which of these it adds to. */
struct cache_stats {
    uint64_t salt; /* added to a line to make the key of a recent_line, so that stats do not share those */
    uint64_t counts[CACHE_COUNTS];
    struct working_set working_set;
};

/*
 * Says that a line is already in the working set of some stats, and in which entries it and its page last
 * were. An eviction does not update it, so the entries' tags must be checked.
 */
struct recent_line {
    uint64_t key; /* the line, plus the stats' salt */
    uint64_t page_tag;
    struct cache_entry *entry; /* in the L1D */
    struct cache_entry *page;  /* in the TLB */
};

#define RECENT_LINE_BITS 12
#define RECENT_PAGES 2048

struct core {
    struct recent_line recent_lines[1 << RECENT_LINE_BITS];
    /* By page number: the TLB entry in which a page may still be. */
    struct cache_entry *recent_pages[RECENT_PAGES];
    struct hierarchy *hierarchy;
    struct cache l1i, l1d, l2, tlb;
    uint32_t number;
    uint32_t thread;         /* the one that had the core last */
    uint64_t last_timeslice; /* the hierarchy's `timeslices` at that time */
};

typedef struct hierarchy {
    struct cache_config model;
    struct cache llc;
    GPtrArray *cores;
    /*
     * For each hash of a line, how many such lines the L1Ds and L2s hold. It saves most searches of other
     * cores. NULL while there is only one core.
     */
    uint32_t *copies;
    uint64_t clock;      /* advances by CLOCK_STEP at each access */
    uint64_t timeslices; /* calls of hierarchy_core() */
    uint64_t stats_made; /* calls of hierarchy_new_stats() */
    uint64_t handovers;  /* times that a thread took over another's core */
    unsigned line_shift; /* from an address to its line */
    unsigned page_shift; /* from a line to its page */
    struct leaf_pool pool;
} Hierarchy;

struct hierarchy *hierarchy_new(const struct cache_config *model);
void hierarchy_free(struct hierarchy *hierarchy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hierarchy, hierarchy_free)

/*
 * The core on which a thread runs next: its own if it still has one, or a new one if the model allows more,
 * or else the one that has been idle longest, with its caches as they are.
 */
struct core *hierarchy_core(struct hierarchy *hierarchy, uint32_t thread);
struct cache_stats hierarchy_new_stats(struct hierarchy *hierarchy);
/* How many distinct lines are dirty in some cache, and so have yet to be written to DRAM. */
uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy);

/*
 * All that is the same each time that one instruction accesses data, in one process and for one cache_stats.
 */
struct data_access {
    uint64_t salt;
    uint64_t last; /* added to an address, gives its last byte: the process's `space`, plus the size less 1 */
    uint64_t clean; /* TAG_DIRTY if it only reads, and otherwise 0 */
    struct cache_stats *stats;
};

/* The same for fetching one line of code, on one core. */
struct code_line {
    uint64_t tag;
    struct cache_entry *entry; /* in the L1I, where the line last was */
    struct cache_stats *stats;
};

/*
 * The slow paths: for an access of any size, for one line of data, and for one line of code. The first two
 * return the new clock.
 */
uint64_t core_access(struct core *core, const struct data_access *access, uint64_t address, uint64_t clock);
uint64_t core_touch(struct core *core, const struct data_access *access, uint64_t line, uint64_t clock);
void core_fetch(struct core *core, struct code_line *code);

/*
 * A run of accesses by one thread on one core. It is a local copy, which the compiler can keep in registers.
 */
struct timeslice {
    struct core *core;
    uint64_t clock;
    uint64_t space; /* is added to a process's addresses, to set them apart from those of others */
    unsigned line_shift;
};

#define ADDRESS_BITS 47
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)

static inline struct timeslice timeslice_begin(struct core *core, uint32_t process)
{
    return (struct timeslice){core, core->hierarchy->clock, (uint64_t)process << ADDRESS_BITS,
                              core->hierarchy->line_shift};
}

static inline void timeslice_end(const struct timeslice *slice)
{
    slice->core->hierarchy->clock = slice->clock;
}

static inline uint64_t timeslice_line(const struct timeslice *slice, uint64_t address)
{
    return (address + slice->space) >> slice->line_shift;
}

/* `size` must not be 0. */
static inline struct data_access timeslice_plan_access(const struct timeslice *slice, uint32_t size,
                                                       bool writes, struct cache_stats *stats)
{
    return (struct data_access){stats->salt, slice->space + size - 1, writes ? 0 : TAG_DIRTY, stats};
}

static inline struct code_line timeslice_plan_fetch(const struct timeslice *slice, uint64_t line,
                                                    struct cache_stats *stats)
{
    return (struct code_line){tag_of(line), slice->core->l1i.entries, stats};
}

static inline struct recent_line *core_recent_line(struct core *core, uint64_t key)
{
    return &core->recent_lines[hash_of(key, RECENT_LINE_BITS)];
}

/*
 * Whether the recent line proves that the access hits. If so, this notes the use. A write hits here only if
 * the line is dirty already, for then no other core has it. For a read, `clean` hides the dirty bit.
 */
CACHE_INLINE bool recent_line_hits(const struct recent_line *recent, const struct data_access *access,
                                   uint64_t line, uint64_t *clock)
{
    if (G_UNLIKELY(recent->key != line + access->salt ||
                   (recent->entry->tag | access->clean) != tag_of(line) + TAG_DIRTY ||
                   recent->page->tag != recent->page_tag))
        return false;
    recent->entry->time = recent->page->time = *clock += CLOCK_STEP;
    return true;
}

/*
 * The recent line is found by the access's first line but checked against its last. So an access that spans
 * lines fails the check and takes the slow path, without a test of its own.
 */
CACHE_INLINE void timeslice_access(struct timeslice *slice, const struct data_access *access,
                                   uint64_t address)
{
    const struct recent_line *recent =
        core_recent_line(slice->core, timeslice_line(slice, address) + access->salt);

    if (G_UNLIKELY(
            !recent_line_hits(recent, access, (address + access->last) >> slice->line_shift, &slice->clock)))
        slice->clock = core_access(slice->core, access, address, slice->clock);
}

CACHE_INLINE void timeslice_fetch(struct timeslice *slice, struct code_line *code)
{
    if (G_UNLIKELY(code->entry->tag != code->tag))
        core_fetch(slice->core, code);
    code->entry->time = slice->clock += CLOCK_STEP;
}
