#include "analysis/hierarchy.h"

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

struct hierarchy *hierarchy_new(const struct cache_model *model)
{
    struct hierarchy *hierarchy = g_new(struct hierarchy, 1);

    *hierarchy = (struct hierarchy){
        .model = *model,
        .llc = cache_new(model, LEVEL_LLC),
        .cores = g_ptr_array_new_with_free_func(free_core),
        .line_shift = __builtin_ctz(model->line),
        .page_shift = __builtin_ctzll(model->page / model->line),
        .allowance = WORKING_SET_ALLOWANCE,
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

struct account hierarchy_new_account(struct hierarchy *hierarchy)
{
    return (struct account){.salt = ++hierarchy->accounts * 0x9e3779b97f4a7c15};
}

/* Adjacent lines have adjacent counts, which suits the caches of the machine that simulates. */
static uint32_t *copies_of(const struct hierarchy *hierarchy, uint64_t line)
{
    return &hierarchy->copies[(line + line / COPY_HASHES * 0x9e3779b1) % COPY_HASHES];
}

static inline void count_copy(struct hierarchy *hierarchy, uint64_t tag, int change)
{
    if (hierarchy->copies && tag != TAG_EMPTY)
        *copies_of(hierarchy, line_of(tag)) += change;
}

static void count_copies(struct hierarchy *hierarchy, const struct cache *cache)
{
    for (uint64_t slot = 0; slot < cache->sets * cache->ways; slot++)
        count_copy(hierarchy, cache->tags[slot], 1);
}

static struct core *add_core(struct hierarchy *hierarchy)
{
    struct core *core = g_new0(struct core, 1);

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
    g_ptr_array_add(hierarchy->cores, core);
    return core;
}

static struct core *find_core(struct hierarchy *hierarchy, uint32_t thread)
{
    struct core *idlest = NULL;

    for (guint i = 0; i < hierarchy->cores->len; i++) {
        struct core *core = hierarchy->cores->pdata[i];

        if (core->user == thread)
            return core;
        if (!idlest || core->last_turn < idlest->last_turn)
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

    core->user = thread;
    core->last_turn = ++hierarchy->turns;
    return core;
}

static inline bool make_dirty(struct cache *cache, uint64_t line)
{
    uint32_t slot = cache->tags ? cache_find(cache, line) : NOT_CACHED;

    if (slot != NOT_CACHED)
        cache->tags[slot] |= TAG_DIRTY;
    return slot != NOT_CACHED;
}

static inline void write_to_llc(struct hierarchy *hierarchy, uint64_t line, struct account *account)
{
    account->counts[COUNT_DRAM_WRITES] += !make_dirty(&hierarchy->llc, line);
}

static inline void use_llc(struct hierarchy *hierarchy, uint64_t line, bool fetches, struct account *account,
                           uint64_t time)
{
    struct cache *llc = &hierarchy->llc;
    uint32_t slot = cache_find(llc, line);

    if (slot != NOT_CACHED) {
        llc->uses[slot] = time;
        return;
    }
    account->counts[fetches ? COUNT_LLC_FETCH_MISSES : COUNT_LLC_MISSES]++;
    account->counts[COUNT_DRAM_WRITES] += cache_put(llc, cache_choose(llc, line), line, time) & TAG_DIRTY;
}

/* Returns the tag that it had, or TAG_EMPTY. */
static uint64_t surrender(struct hierarchy *hierarchy, struct cache *cache, uint64_t line, uint64_t write)
{
    uint32_t slot = cache->tags ? cache_find(cache, line) : NOT_CACHED;

    if (slot == NOT_CACHED)
        return TAG_EMPTY;

    uint64_t tag = cache->tags[slot];
    cache->tags[slot] = tag_of(line);
    if (write) {
        cache_drop(cache, slot);
        count_copy(hierarchy, tag, -1);
    }
    return tag;
}

static uint32_t holds(const struct cache *cache, uint64_t line)
{
    return cache->tags && cache_find(cache, line) != NOT_CACHED;
}

/* Other cores give up the line to a writer. For a reader they keep it, but write it back. */
static void snoop(struct core *core, uint64_t line, uint64_t write, struct account *account)
{
    struct hierarchy *hierarchy = core->hierarchy;

    if (*copies_of(hierarchy, line) == holds(&core->l1d, line) + holds(&core->l2, line))
        return;
    for (guint i = 0; i < hierarchy->cores->len; i++) {
        struct core *other = hierarchy->cores->pdata[i];

        if (other == core)
            continue;

        uint64_t first = surrender(hierarchy, &other->l1d, line, write);
        uint64_t second = surrender(hierarchy, &other->l2, line, write);
        if (write)
            account->counts[COUNT_INVALIDATIONS] += first != TAG_EMPTY || second != TAG_EMPTY;
        else if ((first | second) & TAG_DIRTY)
            write_to_llc(hierarchy, line, account);
    }
}

/* After a miss in a first level. Returns whether the core's L2 had the line. */
static inline bool use_lower_levels(struct core *core, uint64_t line, bool fetches, struct account *account,
                                    uint64_t time)
{
    struct cache *l2 = &core->l2;
    uint32_t slot = l2->tags ? cache_find(l2, line) : NOT_CACHED;

    if (slot != NOT_CACHED) {
        l2->uses[slot] = time;
        return true;
    }
    use_llc(core->hierarchy, line, fetches, account, time);
    if (!l2->tags)
        return false;

    uint64_t evicted = cache_put(l2, cache_choose(l2, line), line, time);
    account->counts[fetches ? COUNT_L2_FETCH_MISSES : COUNT_L2_MISSES]++;
    count_copy(core->hierarchy, tag_of(line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY)
        write_to_llc(core->hierarchy, line_of(evicted), account);
    return false;
}

static inline uint32_t use_tlb(struct cache *tlb, uint64_t page, struct account *account, uint64_t time)
{
    uint32_t slot = cache_find(tlb, page);

    if (slot == NOT_CACHED) {
        account->counts[COUNT_TLB_MISSES]++;
        cache_put(tlb, slot = cache_choose(tlb, page), page, time);
    }
    tlb->uses[slot] = time;
    return slot;
}

static inline uint32_t fill_l1d(struct core *core, uint64_t line, struct account *account, uint64_t time)
{
    uint32_t slot = cache_choose(&core->l1d, line);
    uint64_t evicted = cache_put(&core->l1d, slot, line, time);

    account->counts[COUNT_L1D_MISSES]++;
    count_copy(core->hierarchy, tag_of(line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY && !make_dirty(&core->l2, line_of(evicted)))
        write_to_llc(core->hierarchy, line_of(evicted), account);
    return slot;
}

void core_access(struct core *core, uint64_t line, uint64_t write, struct account *account, uint64_t time)
{
    struct hierarchy *hierarchy = core->hierarchy;
    uint64_t key = line ^ account->salt;
    struct hint *hint = &core->data_hints[key % DATA_HINTS];
    uint32_t slot = cache_find(&core->l1d, line);
    bool had = true;

    if (hint->key != key)
        working_set_add(&account->data, line, &hierarchy->allowance);
    if (slot == NOT_CACHED) {
        had = use_lower_levels(core, line, false, account, time);
        slot = fill_l1d(core, line, account, time);
    }
    if (hierarchy->copies && (!had || write & ~core->l1d.tags[slot]))
        snoop(core, line, write, account);
    core->l1d.tags[slot] |= write;
    core->l1d.uses[slot] = time;
    *hint = (struct hint){key, slot, use_tlb(&core->tlb, line >> hierarchy->page_shift, account, time)};
}

void core_fetch(struct core *core, uint64_t line, struct account *account, uint64_t time)
{
    struct cache *l1i = &core->l1i;
    uint32_t slot = cache_find(l1i, line);

    if (slot == NOT_CACHED) {
        account->counts[COUNT_L1I_MISSES]++;
        if (!use_lower_levels(core, line, true, account, time) && core->hierarchy->copies)
            snoop(core, line, 0, account);
        cache_put(l1i, slot = cache_choose(l1i, line), line, time);
    }
    l1i->uses[slot] = time;
    core->fetch_hints[line % FETCH_HINTS] = slot;
}

static void add_dirty(struct working_set *lines, const struct cache *cache, struct allowance *allowance)
{
    for (uint64_t slot = 0; slot < cache->sets * cache->ways; slot++) {
        if (cache->tags[slot] & TAG_DIRTY)
            working_set_add(lines, line_of(cache->tags[slot]), allowance);
    }
}

uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy)
{
    struct allowance unlimited = {.patches = UINT64_MAX};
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
