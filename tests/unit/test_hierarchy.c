/* The hierarchy against a plain model of the same machine, on random geometries and accesses. */
#include "analysis/cachesim/hierarchy.h"
#include "fixture.h"

#define CORES 3
#define ACCOUNTS 3
#define MAX_SETS 8
#define MAX_WAYS 20
#define DATA_LINES 600
#define PROCESSES 2

struct entry {
    uint64_t line;
    bool dirty;
};

/* In each set, the next to be replaced comes last. */
struct plain_cache {
    struct cache_shape shape;
    uint64_t sets;
    uint32_t used[MAX_SETS];
    struct entry entries[MAX_SETS][MAX_WAYS];
};

static struct plain {
    struct plain_cache caches[CORES][LEVEL_COUNT]; /* the first core has the LLC */
    uint64_t counts[ACCOUNTS][CACHE_COUNTS];
    bool touched[ACCOUNTS][PROCESSES][DATA_LINES];
} plain;
static uint64_t *counts;

static struct plain_cache *cache_of(int core, enum cache_level level)
{
    return &plain.caches[level == LEVEL_LLC ? 0 : core][level];
}

static struct entry *find(struct plain_cache *cache, uint64_t line)
{
    for (uint32_t way = 0; cache->sets && way < cache->used[line % cache->sets]; way++) {
        if (cache->entries[line % cache->sets][way].line == line)
            return &cache->entries[line % cache->sets][way];
    }
    return NULL;
}

static struct entry take_out(struct plain_cache *cache, struct entry *entry)
{
    struct entry taken = *entry;
    uint64_t set = taken.line % cache->sets;

    for (cache->used[set]--; entry < cache->entries[set] + cache->used[set]; entry++)
        entry[0] = entry[1];
    return taken;
}

static void put_first(struct plain_cache *cache, struct entry entry)
{
    struct entry *set = cache->entries[entry.line % cache->sets];

    memmove(set + 1, set, cache->used[entry.line % cache->sets]++ * sizeof *set);
    set[0] = entry;
}

static void write_back(int core, enum cache_level level, uint64_t line)
{
    struct entry *entry = NULL;

    for (; !entry && level <= LEVEL_LLC; level++)
        entry = find(cache_of(core, level), line);
    if (entry)
        entry->dirty = true;
    else
        counts[COUNT_DRAM_WRITES]++;
}

static void use(int core, enum cache_level level, uint64_t line, bool fetches)
{
    static const enum cache_count misses[2][LEVEL_COUNT] = {
        {0, COUNT_L1D_MISSES, COUNT_L2_MISSES, COUNT_LLC_MISSES, COUNT_TLB_MISSES},
        {COUNT_L1I_MISSES, 0, COUNT_L2_FETCH_MISSES, COUNT_LLC_FETCH_MISSES}};
    struct plain_cache *cache = cache_of(core, level);
    struct entry *entry = find(cache, line);

    if (entry && cache->shape.policy == POLICY_LRU)
        put_first(cache, take_out(cache, entry));
    if (!entry && level < LEVEL_LLC)
        use(core, level == LEVEL_L2 ? LEVEL_LLC : LEVEL_L2, line, fetches);
    if (entry || !cache->sets)
        return;
    counts[misses[fetches][level]]++;
    if (cache->used[line % cache->sets] == cache->shape.ways) {
        struct entry victim = take_out(cache, &cache->entries[line % cache->sets][cache->shape.ways - 1]);

        if (victim.dirty)
            write_back(core, level + 1, victim.line);
    }
    put_first(cache, (struct entry){line, false});
}

static void tell(int other, uint64_t line, bool writes)
{
    bool held = false, dirty = false;

    for (enum cache_level level = LEVEL_L1D; level <= LEVEL_L2; level++) {
        struct entry *entry = find(cache_of(other, level), line);

        if (!entry)
            continue;
        held = true;
        dirty |= entry->dirty;
        entry->dirty = false;
        if (writes)
            take_out(cache_of(other, level), entry);
    }
    counts[COUNT_INVALIDATIONS] += writes && held;
    if (dirty && !writes)
        write_back(other, LEVEL_LLC, line);
}

static void plain_access(int core, uint64_t line, bool writes, unsigned page_shift)
{
    use(core, LEVEL_TLB, line >> page_shift, false);
    use(core, LEVEL_L1D, line, false);
    for (int other = 0; other < CORES; other++) {
        if (other != core)
            tell(other, line, writes);
    }
    find(cache_of(core, LEVEL_L1D), line)->dirty |= writes;
}

static struct cache_model draw_model(GRand *random)
{
    struct cache_model model = {.line = 16U << g_rand_int_range(random, 0, 4), .cores = CORES};

    model.page = (uint64_t)model.line << g_rand_int_range(random, 0, 4);
    memset(&plain, 0, sizeof plain);
    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        uint64_t sets =
            level == LEVEL_L2 && g_rand_int(random) % 3 == 0 ? 0 : g_rand_int_range(random, 1, MAX_SETS + 1);
        uint32_t ways = g_rand_int_range(random, 1, MAX_WAYS + 1);

        model.levels[level] = (struct cache_shape){sets * ways * (level == LEVEL_TLB ? 1 : model.line), ways,
                                                   g_rand_int(random) % 4 ? POLICY_LRU : POLICY_FIFO};
        for (int core = 0; core < CORES; core++)
            plain.caches[core][level] = (struct plain_cache){.shape = model.levels[level], .sets = sets};
    }
    return model;
}

static void take_a_turn(struct hierarchy *hierarchy, struct account *accounts, int cores, GRand *random)
{
    int core = g_rand_int_range(random, 0, cores), who = g_rand_int_range(random, 0, ACCOUNTS);
    uint32_t process = g_rand_int(random) % 8 == 0, size = hierarchy->model.line;
    struct turn turn = turn_begin(hierarchy_core(hierarchy, core), process);

    counts = plain.counts[who];
    for (int i = g_rand_int_range(random, 1, 20); i; i--) {
        int reach = g_rand_boolean(random) ? 8 : g_rand_boolean(random) ? 60 : DATA_LINES - 2;
        uint64_t address = g_rand_int_range(random, 0, reach * (int)size),
                 bytes = 1U << g_rand_int_range(random, 0, 5);
        bool writes = g_rand_int(random) % 3 == 0;

        if (g_rand_int(random) % 4 == 0) {
            uint64_t line = turn_line(&turn, address) + DATA_LINES;
            struct code_line code = turn_plan_fetch(&turn, line, &accounts[who]);

            turn_fetch(&turn, &code);
            use(core, LEVEL_L1I, line, true);
            continue;
        }

        struct data_site access = turn_plan_access(&turn, bytes, writes, &accounts[who]);
        turn_access(&turn, &access, address);
        for (uint64_t line = address / size; line <= (address + bytes - 1) / size; line++) {
            plain.touched[who][process][line] = true;
            plain_access(core, turn_line(&turn, line * size), writes, hierarchy->page_shift);
        }
    }
    turn_end(&turn);
}

static void both_count_the_same(void **state G_GNUC_UNUSED)
{
    for (guint32 seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct cache_model model = draw_model(random);
        g_autoptr(Hierarchy) hierarchy = hierarchy_new(&model);
        struct account accounts[ACCOUNTS];

        for (int i = 0; i < ACCOUNTS; i++)
            accounts[i] = hierarchy_new_account(hierarchy);
        for (int i = 0; i < 600; i++)
            take_a_turn(hierarchy, accounts, i < 100 ? 1 : CORES, random);
        for (int i = 0; i < ACCOUNTS; i++) {
            uint64_t lines = 0;

            for (int j = 0; j < PROCESSES * DATA_LINES; j++)
                lines += plain.touched[i][j / DATA_LINES][j % DATA_LINES];
            assert_memory_equal(accounts[i].counts, plain.counts[i], sizeof plain.counts[i]);
            assert_int_equal(accounts[i].data.lines, lines);
            working_set_clear(&accounts[i].data);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_count_the_same)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
