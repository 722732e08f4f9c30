#include "analysis/cachesim/hierarchy.h"

#define COPY_HASHES (1U << 21)

static void free_core(void *data)
{
    struct core *core = data;

    cache_clear(&core->l1i);
    cache_clear(&core->l1d);
    cache_clear(&core->l2);
    cache_clear(&core->tlb);
    g_free(core);
}

struct hierarchy *hierarchy_new(const struct cache_config *model)
{
    struct hierarchy *hierarchy = g_new(struct hierarchy, 1);

    *hierarchy = (struct hierarchy){
        .model = *model,
        .llc = cache_new(model, LEVEL_LLC),
        .cores = g_ptr_array_new_with_free_func(free_core),
        .line_shift = __builtin_ctz(model->line),
        .page_shift = __builtin_ctzll(model->page / model->line),
        .pool.allowed = WORKING_SET_LEAVES,
    };
    return hierarchy;
}

void hierarchy_free(struct hierarchy *hierarchy)
{
    if (!hierarchy)
        return;
    cache_clear(&hierarchy->llc);
    g_ptr_array_unref(hierarchy->cores);
    g_free(hierarchy->copies);
    g_free(hierarchy);
}

struct cache_stats hierarchy_new_stats(struct hierarchy *hierarchy)
{
    return (struct cache_stats){.salt = ++hierarchy->stats_made * 0xd1342543de82ef95};
}

/* Adjacent lines get adjacent counts, which suits the caches of the machine that runs the simulation. */
static uint32_t *copies_of(const struct hierarchy *hierarchy, uint64_t line)
{
    return &hierarchy->copies[(line + line / COPY_HASHES * 0x9e3779b1) % COPY_HASHES];
}

static inline void count_copy(struct hierarchy *hierarchy, uint64_t tag, int change)
{
    if (G_UNLIKELY(hierarchy->copies) && tag != TAG_EMPTY)
        *copies_of(hierarchy, line_of(tag)) += change;
}

static void count_copies(struct hierarchy *hierarchy, const struct cache *cache)
{
    for (uint64_t entry = 0; entry < cache_entry_count(cache); entry++)
        count_copy(hierarchy, cache->entries[entry].tag, 1);
}

static struct core *add_core(struct hierarchy *hierarchy)
{
    struct core *core = g_new0(struct core, 1);

    /* Copies are counted only once there is a second core. */
    if (hierarchy->cores->len == 1) {
        const struct core *first = hierarchy->cores->pdata[0];

        hierarchy->copies = g_new0(uint32_t, COPY_HASHES);
        count_copies(hierarchy, &first->l1d);
        count_copies(hierarchy, &first->l2);
    }
    core->hierarchy = hierarchy;
    core->l1i = cache_new(&hierarchy->model, LEVEL_L1I);
    core->l1d = cache_new(&hierarchy->model, LEVEL_L1D);
    core->l2 = cache_new(&hierarchy->model, LEVEL_L2);
    core->tlb = cache_new(&hierarchy->model, LEVEL_TLB);
    core->number = hierarchy->cores->len;
    /* These always point to some cache entry, so the fast path needs no test for NULL. */
    for (size_t i = 0; i < G_N_ELEMENTS(core->recent_lines); i++)
        core->recent_lines[i] = (struct recent_line){.entry = core->l1d.entries, .page = core->tlb.entries};
    for (size_t i = 0; i < G_N_ELEMENTS(core->recent_pages); i++)
        core->recent_pages[i] = core->tlb.entries;
    g_ptr_array_add(hierarchy->cores, core);
    return core;
}

static struct core *find_core(struct hierarchy *hierarchy, uint32_t thread)
{
    struct core *idlest = NULL;

    for (guint i = 0; i < hierarchy->cores->len; i++) {
        struct core *core = hierarchy->cores->pdata[i];

        if (core->thread == thread)
            return core;
        if (!idlest || core->last_timeslice < idlest->last_timeslice)
            idlest = core;
    }
    if (!idlest || hierarchy->cores->len < hierarchy->model.cores)
        return add_core(hierarchy);
    hierarchy->handovers++;
    return idlest;
}

struct core *hierarchy_core(struct hierarchy *hierarchy, uint32_t thread)
{
    struct core *core = find_core(hierarchy, thread);

    core->thread = thread;
    core->last_timeslice = ++hierarchy->timeslices;
    return core;
}

/* cache_find() for a level that the model may lack. */
CACHE_INLINE struct cache_lookup find_if_there(const struct cache *cache, uint64_t line)
{
    return cache->entries ? cache_find(cache, line) : (struct cache_lookup){0};
}

/* Returns false if the cache does not have the line. */
CACHE_INLINE bool make_dirty(struct cache *cache, uint64_t line)
{
    struct cache_entry *entry = find_if_there(cache, line).entry;

    if (entry)
        entry->tag |= TAG_DIRTY;
    return entry;
}

CACHE_INLINE void write_to_llc(struct hierarchy *hierarchy, uint64_t line, struct cache_stats *stats)
{
    if (!make_dirty(&hierarchy->llc, line))
        stats->counts[COUNT_DRAM_WRITES]++;
}

CACHE_INLINE void use_llc(struct cache *llc, uint64_t line, bool fetches, struct cache_stats *stats)
{
    struct cache_lookup found = cache_find(llc, line);

    if (found.entry) {
        cache_use(llc, found);
        return;
    }
    stats->counts[fetches ? COUNT_LLC_FETCH_MISSES : COUNT_LLC_MISSES]++;
    stats->counts[COUNT_DRAM_WRITES] += cache_fill(llc, &found, false) & TAG_DIRTY;
}

/*
 * Makes a cache's copy of a line clean, or drops it if another core `writes`. Returns the tag that the copy
 * had, or TAG_EMPTY.
 */
static uint64_t snoop_cache(struct hierarchy *hierarchy, struct cache *cache, uint64_t line, bool writes)
{
    struct cache_lookup found = find_if_there(cache, line);

    if (!found.entry)
        return TAG_EMPTY;

    uint64_t tag = found.entry->tag;
    found.entry->tag = tag_of(line);
    if (writes) {
        cache_drop(cache, found);
        count_copy(hierarchy, tag, -1);
    }
    return tag;
}

/*
 * Keeps the other cores coherent. They lose the line if `core` writes it. If it only reads, they keep their
 * copies, but write back a dirty one.
 */
static void snoop(struct core *core, uint64_t line, bool writes, struct cache_stats *stats)
{
    struct hierarchy *hierarchy = core->hierarchy;
    uint32_t own = !!cache_find(&core->l1d, line).entry + !!find_if_there(&core->l2, line).entry;

    for (guint i = 0; *copies_of(hierarchy, line) > own && i < hierarchy->cores->len; i++) {
        struct core *other = hierarchy->cores->pdata[i];

        if (other == core)
            continue;

        uint64_t first = snoop_cache(hierarchy, &other->l1d, line, writes);
        uint64_t second = snoop_cache(hierarchy, &other->l2, line, writes);
        if (writes)
            stats->counts[COUNT_INVALIDATIONS] += first != TAG_EMPTY || second != TAG_EMPTY;
        else if ((first | second) & TAG_DIRTY)
            write_to_llc(hierarchy, line, stats);
    }
}

/* Handles a miss in a first level. Returns whether the core's L2 had the line. */
CACHE_INLINE bool use_lower_levels(struct core *core, uint64_t line, bool fetches, struct cache_stats *stats)
{
    struct cache *l2 = &core->l2;

    if (!l2->entries) {
        use_llc(&core->hierarchy->llc, line, fetches, stats);
        return false;
    }

    struct cache_lookup found = cache_find(l2, line);
    if (found.entry) {
        cache_use(l2, found);
        return true;
    }
    use_llc(&core->hierarchy->llc, line, fetches, stats);

    uint64_t evicted = cache_fill(l2, &found, false);
    stats->counts[fetches ? COUNT_L2_FETCH_MISSES : COUNT_L2_MISSES]++;
    count_copy(core->hierarchy, tag_of(line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY)
        write_to_llc(core->hierarchy, line_of(evicted), stats);
    return false;
}

G_GNUC_NO_INLINE static struct cache_entry *search_tlb(struct cache *tlb, uint64_t page,
                                                       struct cache_stats *stats)
{
    struct cache_lookup found = cache_find(tlb, page);

    if (!found.entry) {
        stats->counts[COUNT_TLB_MISSES]++;
        cache_fill(tlb, &found, true);
    }
    return found.entry;
}

CACHE_INLINE struct cache_entry *find_page(struct core *core, uint64_t page, struct cache_stats *stats)
{
    struct cache_entry **entry = &core->recent_pages[page % RECENT_PAGES];

    if (G_UNLIKELY((*entry)->tag != tag_of(page)))
        *entry = search_tlb(&core->tlb, page, stats);
    return *entry;
}

CACHE_INLINE void fill_l1d(struct core *core, struct cache_lookup *missed, struct cache_stats *stats)
{
    uint64_t evicted = cache_fill(&core->l1d, missed, true);

    stats->counts[COUNT_L1D_MISSES]++;
    count_copy(core->hierarchy, tag_of(missed->line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY && !make_dirty(&core->l2, line_of(evicted)))
        write_to_llc(core->hierarchy, line_of(evicted), stats);
}

G_GNUC_NO_INLINE uint64_t core_touch(struct core *core, const struct data_access *access, uint64_t line,
                                     uint64_t clock)
{
    struct hierarchy *hierarchy = core->hierarchy;
    struct cache_stats *stats = access->stats;
    uint64_t write = access->clean ^ TAG_DIRTY;
    struct cache_lookup found = cache_find(&core->l1d, line);
    bool had = true;

    working_set_add(&stats->working_set, line, &hierarchy->pool);
    if (!found.entry) {
        had = use_lower_levels(core, line, false, stats);
        fill_l1d(core, &found, stats);
    }
    /* Other cores matter if the line is new to this core, or is written while it is clean. */
    if (G_UNLIKELY(hierarchy->copies) && (!had || write & ~found.entry->tag))
        snoop(core, line, write, stats);

    struct cache_entry *page = find_page(core, line >> hierarchy->page_shift, stats);
    *core_recent_line(core, line + access->salt) =
        (struct recent_line){line + access->salt, page->tag, found.entry, page};
    found.entry->tag |= write;
    return found.entry->time = page->time = clock + CLOCK_STEP;
}

G_GNUC_NO_INLINE static uint64_t touch_all(struct core *core, const struct data_access *access, uint64_t line,
                                           uint64_t last, uint64_t clock)
{
    for (; line <= last; line++) {
        if (!recent_line_hits(core_recent_line(core, line + access->salt), access, line, &clock))
            clock = core_touch(core, access, line, clock);
    }
    return clock;
}

uint64_t core_access(struct core *core, const struct data_access *access, uint64_t address, uint64_t clock)
{
    uint64_t line = (address + (access->last & ~ADDRESS_MASK)) >> core->hierarchy->line_shift;
    uint64_t last = (address + access->last) >> core->hierarchy->line_shift;

    return G_LIKELY(line == last) ? core_touch(core, access, line, clock)
                                  : touch_all(core, access, line, last, clock);
}

void core_fetch(struct core *core, struct code_line *code)
{
    struct cache_lookup found = cache_find(&core->l1i, line_of(code->tag));

    if (!found.entry) {
        code->stats->counts[COUNT_L1I_MISSES]++;
        if (!use_lower_levels(core, found.line, true, code->stats) && core->hierarchy->copies)
            snoop(core, found.line, false, code->stats);
        cache_fill(&core->l1i, &found, true);
    }
    code->entry = found.entry;
}

static void add_dirty(struct working_set *lines, const struct cache *cache, struct leaf_pool *pool)
{
    for (uint64_t entry = 0; entry < cache_entry_count(cache); entry++) {
        if (cache->entries[entry].tag & TAG_DIRTY)
            working_set_add(lines, line_of(cache->entries[entry].tag), pool);
    }
}

uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy)
{
    struct leaf_pool unlimited = {.allowed = UINT64_MAX};
    struct working_set dirty = {0};

    add_dirty(&dirty, &hierarchy->llc, &unlimited);
    for (guint i = 0; i < hierarchy->cores->len; i++) {
        const struct core *core = hierarchy->cores->pdata[i];

        add_dirty(&dirty, &core->l1d, &unlimited);
        add_dirty(&dirty, &core->l2, &unlimited);
    }
    working_set_clear(&dirty);
    return dirty.lines;
}
