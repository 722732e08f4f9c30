/* The hierarchy against a plain model of the same machine, on random geometries and accesses. */
#include "analysis/cachesim/hierarchy.h"
#include "fixture.h"

#define CORES 3
#define STATS 3
#define MAX_SETS 8
#define MAX_WAYS 20
#define DATA_LINES 600
#define PROCESSES 2

/* The plain model keeps each set as a list, and searches everything. */
struct plain_line {
    uint64_t line;
    bool dirty;
};

/* In each set, the next to be replaced comes last. */
struct plain_cache {
    struct cache_shape shape;
    uint64_t sets;
    uint32_t used[MAX_SETS];
    struct plain_line entries[MAX_SETS][MAX_WAYS];
};

static struct plain_machine {
    struct plain_cache caches[CORES][LEVEL_COUNT]; /* the first core has the LLC */
    uint64_t counts[STATS][CACHE_COUNTS];
    bool touched[STATS][PROCESSES][DATA_LINES];
} plain;
static uint64_t *counts;

static struct plain_cache *cache_of(int core, enum cache_level level)
{
    return &plain.caches[level == LEVEL_LLC ? 0 : core][level];
}

static struct plain_line *find(struct plain_cache *cache, uint64_t line)
{
    for (uint32_t way = 0; cache->sets && way < cache->used[line % cache->sets]; way++) {
        if (cache->entries[line % cache->sets][way].line == line)
            return &cache->entries[line % cache->sets][way];
    }
    return NULL;
}

static struct plain_line take_out(struct plain_cache *cache, struct plain_line *entry)
{
    struct plain_line taken = *entry;
    uint64_t set = taken.line % cache->sets;

    for (cache->used[set]--; entry < cache->entries[set] + cache->used[set]; entry++)
        entry[0] = entry[1];
    return taken;
}

static void put_first(struct plain_cache *cache, struct plain_line entry)
{
    struct plain_line *set = cache->entries[entry.line % cache->sets];

    memmove(set + 1, set, cache->used[entry.line % cache->sets]++ * sizeof *set);
    set[0] = entry;
}

static void write_back(int core, enum cache_level level, uint64_t line)
{
    struct plain_line *entry = NULL;

    for (; !entry && level <= LEVEL_LLC; level++)
        entry = find(cache_of(core, level), line);
    if (entry)
        entry->dirty = true;
    else
        counts[COUNT_DRAM_WRITES]++;
}

/* Looks a line up from this level down, and fills each level that misses. */
static void use(int core, enum cache_level level, uint64_t line, bool fetches)
{
    static const enum cache_count misses[2][LEVEL_COUNT] = {
        {0, COUNT_L1D_MISSES, COUNT_L2_MISSES, COUNT_LLC_MISSES, COUNT_TLB_MISSES},
        {COUNT_L1I_MISSES, 0, COUNT_L2_FETCH_MISSES, COUNT_LLC_FETCH_MISSES}};
    struct plain_cache *cache = cache_of(core, level);
    struct plain_line *entry = find(cache, line);

    if (entry && cache->shape.policy == POLICY_LRU)
        put_first(cache, take_out(cache, entry));
    if (!entry && level < LEVEL_LLC)
        use(core, level == LEVEL_L2 ? LEVEL_LLC : LEVEL_L2, line, fetches);
    if (entry || !cache->sets)
        return;
    counts[misses[fetches][level]]++;
    if (cache->used[line % cache->sets] == cache->shape.ways) {
        struct plain_line victim =
            take_out(cache, &cache->entries[line % cache->sets][cache->shape.ways - 1]);

        if (victim.dirty)
            write_back(core, level + 1, victim.line);
    }
    put_first(cache, (struct plain_line){line, false});
}

/* Shows another core a read or a write of the line. */
static void snoop(int other, uint64_t line, bool writes)
{
    bool held = false, dirty = false;

    for (enum cache_level level = LEVEL_L1D; level <= LEVEL_L2; level++) {
        struct plain_line *entry = find(cache_of(other, level), line);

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
            snoop(other, line, writes);
    }
    find(cache_of(core, LEVEL_L1D), line)->dirty |= writes;
}

static struct cache_config draw_model(GRand *random)
{
    struct cache_config model = {.line = 16U << g_rand_int_range(random, 0, 4), .cores = CORES};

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

static void run_a_timeslice(struct hierarchy *hierarchy, struct cache_stats *stats, int cores, GRand *random)
{
    int core = g_rand_int_range(random, 0, cores), who = g_rand_int_range(random, 0, STATS);
    uint32_t process = g_rand_int(random) % 8 == 0, size = hierarchy->model.line;
    struct timeslice slice = timeslice_begin(hierarchy_core(hierarchy, core), process);

    counts = plain.counts[who];
    for (int i = g_rand_int_range(random, 1, 20); i; i--) {
        int reach = g_rand_boolean(random) ? 8 : g_rand_boolean(random) ? 60 : DATA_LINES - 2;
        uint64_t address = g_rand_int_range(random, 0, reach * (int)size),
                 bytes = 1U << g_rand_int_range(random, 0, 5);
        bool writes = g_rand_int(random) % 3 == 0;

        if (g_rand_int(random) % 4 == 0) {
            uint64_t line = timeslice_line(&slice, address) + DATA_LINES;
            struct code_line code = timeslice_plan_fetch(&slice, line, &stats[who]);

            timeslice_fetch(&slice, &code);
            use(core, LEVEL_L1I, line, true);
            continue;
        }

        struct data_access access = timeslice_plan_access(&slice, bytes, writes, &stats[who]);
        timeslice_access(&slice, &access, address);
        for (uint64_t line = address / size; line <= (address + bytes - 1) / size; line++) {
            plain.touched[who][process][line] = true;
            plain_access(core, timeslice_line(&slice, line * size), writes, hierarchy->page_shift);
        }
    }
    timeslice_end(&slice);
}

static void both_count_the_same(void **state G_GNUC_UNUSED)
{
    for (guint32 seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct cache_config model = draw_model(random);
        g_autoptr(Hierarchy) hierarchy = hierarchy_new(&model);
        struct cache_stats stats[STATS];

        for (int i = 0; i < STATS; i++)
            stats[i] = hierarchy_new_stats(hierarchy);
        for (int i = 0; i < 600; i++)
            run_a_timeslice(hierarchy, stats, i < 100 ? 1 : CORES, random);
        for (int i = 0; i < STATS; i++) {
            uint64_t lines = 0;

            for (int j = 0; j < PROCESSES * DATA_LINES; j++)
                lines += plain.touched[i][j / DATA_LINES][j % DATA_LINES];
            assert_memory_equal(stats[i].counts, plain.counts[i], sizeof plain.counts[i]);
            assert_int_equal(stats[i].working_set.lines, lines);
            working_set_clear(&stats[i].working_set);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_count_the_same)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
