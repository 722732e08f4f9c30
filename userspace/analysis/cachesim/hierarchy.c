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

struct hierarchy *hierarchy_new(const struct cache_model *model)
{
    struct hierarchy *hierarchy = g_new(struct hierarchy, 1);

    *hierarchy = (struct hierarchy){
        .model = *model,
        .llc = cache_new(model, LEVEL_LLC),
        .cores = g_ptr_array_new_with_free_func(free_core),
        .line_shift = __builtin_ctz(model->line),
        .page_shift = __builtin_ctzll(model->page / model->line),
        .patchwork.allowed = WORKING_SET_PATCHES,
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
    return (struct account){.salt = ++hierarchy->accounts * 0xd1342543de82ef95};
}

/* Adjacent lines have adjacent counts, which suits the caches of the machine that simulates. */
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
    for (uint64_t slot = 0; slot < cache_slot_count(cache); slot++)
        count_copy(hierarchy, cache->slots[slot].tag, 1);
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
    core->number = hierarchy->cores->len;
    for (size_t i = 0; i < G_N_ELEMENTS(core->hints); i++)
        core->hints[i] = (struct hint){.slot = core->l1d.slots, .page = core->tlb.slots};
    for (size_t i = 0; i < G_N_ELEMENTS(core->page_hints); i++)
        core->page_hints[i] = core->tlb.slots;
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

CACHE_INLINE struct lookup find_if_there(const struct cache *cache, uint64_t line)
{
    return cache->slots ? cache_find(cache, line) : (struct lookup){0};
}

CACHE_INLINE bool make_dirty(struct cache *cache, uint64_t line)
{
    struct cache_slot *slot = find_if_there(cache, line).slot;

    if (slot)
        slot->tag |= TAG_DIRTY;
    return slot;
}

CACHE_INLINE void write_to_llc(struct hierarchy *hierarchy, uint64_t line, struct account *account)
{
    if (!make_dirty(&hierarchy->llc, line))
        account->counts[COUNT_DRAM_WRITES]++;
}

CACHE_INLINE void use_llc(struct cache *llc, uint64_t line, bool fetches, struct account *account)
{
    struct lookup found = cache_find(llc, line);

    if (found.slot) {
        cache_use(llc, found);
        return;
    }
    account->counts[fetches ? COUNT_LLC_FETCH_MISSES : COUNT_LLC_MISSES]++;
    account->counts[COUNT_DRAM_WRITES] += cache_fill(llc, &found, false) & TAG_DIRTY;
}

/* Returns the tag that it had, or TAG_EMPTY. */
static uint64_t surrender(struct hierarchy *hierarchy, struct cache *cache, uint64_t line, bool writes)
{
    struct lookup found = find_if_there(cache, line);

    if (!found.slot)
        return TAG_EMPTY;

    uint64_t tag = found.slot->tag;
    found.slot->tag = tag_of(line);
    if (writes) {
        cache_drop(cache, found);
        count_copy(hierarchy, tag, -1);
    }
    return tag;
}

/* Other cores give up the line to a writer. For a reader they keep it, but write it back. */
static void snoop(struct core *core, uint64_t line, bool writes, struct account *account)
{
    struct hierarchy *hierarchy = core->hierarchy;
    uint32_t own = !!cache_find(&core->l1d, line).slot + !!find_if_there(&core->l2, line).slot;

    for (guint i = 0; *copies_of(hierarchy, line) > own && i < hierarchy->cores->len; i++) {
        struct core *other = hierarchy->cores->pdata[i];

        if (other == core)
            continue;

        uint64_t first = surrender(hierarchy, &other->l1d, line, writes);
        uint64_t second = surrender(hierarchy, &other->l2, line, writes);
        if (writes)
            account->counts[COUNT_INVALIDATIONS] += first != TAG_EMPTY || second != TAG_EMPTY;
        else if ((first | second) & TAG_DIRTY)
            write_to_llc(hierarchy, line, account);
    }
}

/* After a miss in a first level. Returns whether the core's L2 had the line. */
CACHE_INLINE bool use_lower_levels(struct core *core, uint64_t line, bool fetches, struct account *account)
{
    struct cache *l2 = &core->l2;

    if (!l2->slots) {
        use_llc(&core->hierarchy->llc, line, fetches, account);
        return false;
    }

    struct lookup found = cache_find(l2, line);
    if (found.slot) {
        cache_use(l2, found);
        return true;
    }
    use_llc(&core->hierarchy->llc, line, fetches, account);

    uint64_t evicted = cache_fill(l2, &found, false);
    account->counts[fetches ? COUNT_L2_FETCH_MISSES : COUNT_L2_MISSES]++;
    count_copy(core->hierarchy, tag_of(line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY)
        write_to_llc(core->hierarchy, line_of(evicted), account);
    return false;
}

G_GNUC_NO_INLINE static struct cache_slot *search_tlb(struct cache *tlb, uint64_t page,
                                                      struct account *account)
{
    struct lookup found = cache_find(tlb, page);

    if (!found.slot) {
        account->counts[COUNT_TLB_MISSES]++;
        cache_fill(tlb, &found, true);
    }
    return found.slot;
}

CACHE_INLINE struct cache_slot *find_page(struct core *core, uint64_t page, struct account *account)
{
    struct cache_slot **slot = &core->page_hints[page % PAGE_HINTS];

    if (G_UNLIKELY((*slot)->tag != tag_of(page)))
        *slot = search_tlb(&core->tlb, page, account);
    return *slot;
}

CACHE_INLINE void fill_l1d(struct core *core, struct lookup *missed, struct account *account)
{
    uint64_t evicted = cache_fill(&core->l1d, missed, true);

    account->counts[COUNT_L1D_MISSES]++;
    count_copy(core->hierarchy, tag_of(missed->line), 1);
    count_copy(core->hierarchy, evicted, -1);
    if (evicted & TAG_DIRTY && !make_dirty(&core->l2, line_of(evicted)))
        write_to_llc(core->hierarchy, line_of(evicted), account);
}

G_GNUC_NO_INLINE uint64_t core_touch(struct core *core, const struct data_site *access, uint64_t line,
                                     uint64_t clock)
{
    struct hierarchy *hierarchy = core->hierarchy;
    struct account *account = access->account;
    uint64_t write = access->clean ^ TAG_DIRTY;
    struct lookup found = cache_find(&core->l1d, line);
    bool had = true;

    working_set_add(&account->data, line, &hierarchy->patchwork);
    if (!found.slot) {
        had = use_lower_levels(core, line, false, account);
        fill_l1d(core, &found, account);
    }
    if (G_UNLIKELY(hierarchy->copies) && (!had || write & ~found.slot->tag))
        snoop(core, line, write, account);

    struct cache_slot *page = find_page(core, line >> hierarchy->page_shift, account);
    *core_hint(core, line + access->salt) = (struct hint){line + access->salt, page->tag, found.slot, page};
    found.slot->tag |= write;
    return found.slot->time = page->time = clock + CLOCK_STEP;
}

G_GNUC_NO_INLINE static uint64_t touch_all(struct core *core, const struct data_site *access, uint64_t line,
                                           uint64_t last, uint64_t clock)
{
    for (; line <= last; line++) {
        if (!hint_hits(core_hint(core, line + access->salt), access, line, &clock))
            clock = core_touch(core, access, line, clock);
    }
    return clock;
}

uint64_t core_access(struct core *core, const struct data_site *access, uint64_t address, uint64_t clock)
{
    uint64_t line = (address + (access->last & ~ADDRESS_MASK)) >> core->hierarchy->line_shift;
    uint64_t last = (address + access->last) >> core->hierarchy->line_shift;

    return G_LIKELY(line == last) ? core_touch(core, access, line, clock)
                                  : touch_all(core, access, line, last, clock);
}

void core_fetch(struct core *core, struct code_line *code)
{
    struct lookup found = cache_find(&core->l1i, line_of(code->tag));

    if (!found.slot) {
        code->account->counts[COUNT_L1I_MISSES]++;
        if (!use_lower_levels(core, found.line, true, code->account) && core->hierarchy->copies)
            snoop(core, found.line, false, code->account);
        cache_fill(&core->l1i, &found, true);
    }
    code->slot = found.slot;
}

static void add_dirty(struct working_set *lines, const struct cache *cache, struct patchwork *patchwork)
{
    for (uint64_t slot = 0; slot < cache_slot_count(cache); slot++) {
        if (cache->slots[slot].tag & TAG_DIRTY)
            working_set_add(lines, line_of(cache->slots[slot].tag), patchwork);
    }
}

uint64_t hierarchy_dirty_lines(const struct hierarchy *hierarchy)
{
    struct patchwork unlimited = {.allowed = UINT64_MAX};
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
