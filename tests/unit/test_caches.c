/* The caches, on accesses whose answer is known. */
#include "analysis/cachesim/hierarchy.h"
#include "fixture.h"

#include <glib/gstdio.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define LINE 64
#define READ false
#define WRITE true

static struct hierarchy *hierarchy;
static struct cache_stats stats;

static int stop(void **state G_GNUC_UNUSED)
{
    g_clear_pointer(&hierarchy, hierarchy_free);
    working_set_clear(&stats.working_set);
    return 0;
}

static void start(struct cache_options options)
{
    struct cache_config model;

    stop(NULL);
    assert_true(cache_config_parse(&options, &model, NULL));
    hierarchy = hierarchy_new(&model);
    stats = hierarchy_new_stats(hierarchy);
}
#define START(...) start((struct cache_options){__VA_ARGS__})

static void access_in(uint32_t process, uint32_t thread, uint64_t address, uint64_t size, bool writes)
{
    struct timeslice slice = timeslice_begin(hierarchy_core(hierarchy, thread), process);
    struct data_access access = timeslice_plan_access(&slice, size, writes, &stats);

    timeslice_access(&slice, &access, address);
    timeslice_end(&slice);
}

/* Goes several times through `count` addresses that lie `stride` apart. */
static void sweep(int rounds, uint64_t count, uint64_t stride, bool writes)
{
    for (uint64_t i = 0; i < rounds * count; i++)
        access_in(0, 0, i % count * stride, 8, writes);
}

static void expect_misses(uint64_t l1d, uint64_t l2, uint64_t llc)
{
    assert_int_equal(stats.counts[COUNT_L1D_MISSES], l1d);
    assert_int_equal(stats.counts[COUNT_L2_MISSES], l2);
    assert_int_equal(stats.counts[COUNT_LLC_MISSES], llc);
}

static void a_stream_misses_in_each_level_that_is_too_small(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint64_t bytes;
        int l1d, l2, llc; /* of three rounds, those that miss */
    } cases[] = {
        {32 * KIB, 1, 1, 1}, {36 * KIB, 3, 1, 1}, {MIB, 3, 1, 1}, {8 * MIB, 3, 3, 1}, {9 * MIB, 3, 3, 3}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t lines = cases[i].bytes / LINE;

        START(0);
        sweep(3, cases[i].bytes / 32, 32, READ);
        expect_misses(cases[i].l1d * lines, cases[i].l2 * lines, cases[i].llc * lines);
        assert_int_equal(stats.working_set.lines, lines);
        assert_int_equal(stats.counts[COUNT_DRAM_WRITES], 0);
    }
}

static void a_stride_of_one_way_conflicts(void **state G_GNUC_UNUSED)
{
    START(0);
    sweep(10, 8, 4 * KIB, READ);
    expect_misses(8, 8, 8);
    START(0);
    sweep(10, 9, 4 * KIB, READ);
    expect_misses(90, 9, 9);
    START(0);
    sweep(10, 17, 512 * KIB, READ);
    expect_misses(170, 170, 170);
    START(0);
    sweep(10, 17, 512 * KIB + LINE, READ);
    expect_misses(17, 17, 17);
}

static void an_access_that_spans_lines_touches_each(void **state G_GNUC_UNUSED)
{
    START(0);
    access_in(0, 0, 56, 8, READ);
    expect_misses(1, 1, 1);
    access_in(0, 0, 4 * KIB - 1, 2, READ);
    expect_misses(3, 3, 3);
    assert_int_equal(stats.counts[COUNT_TLB_MISSES], 2);
    access_in(0, 0, 8 * KIB + 8, 512, READ);
    expect_misses(12, 12, 12);
}

static void a_dirty_line_reaches_dram_once(void **state G_GNUC_UNUSED)
{
    START(0);
    sweep(1, 10 * MIB / 32, 32, WRITE);
    assert_int_equal(stats.counts[COUNT_DRAM_WRITES], 2 * MIB / LINE);
    assert_int_equal(hierarchy_dirty_lines(hierarchy), 8 * MIB / LINE);
    sweep(2, 10 * MIB / LINE, LINE, READ);
    assert_int_equal(stats.counts[COUNT_DRAM_WRITES], 10 * MIB / LINE);
    assert_int_equal(hierarchy_dirty_lines(hierarchy), 0);
}

static void the_tlb_holds_its_entries(void **state G_GNUC_UNUSED)
{
    START(.levels[LEVEL_TLB] = "64,4");
    sweep(3, 64, 4 * KIB, READ);
    assert_int_equal(stats.counts[COUNT_TLB_MISSES], 64);
    /* These lines all stay in the L1D. */
    START(.levels[LEVEL_TLB] = "64,64");
    sweep(3, 65, 4 * KIB + 32, READ);
    assert_int_equal(stats.counts[COUNT_TLB_MISSES], 3 * 65);
    expect_misses(65, 65, 65);
    START(.page = "2M");
    sweep(3, 2048, 4 * KIB, READ);
    assert_int_equal(stats.counts[COUNT_TLB_MISSES], 4);
}

static void alternate(uint32_t other_process, uint64_t distance, bool writes)
{
    for (int i = 0; i < 100; i++) {
        access_in(0, 0, 0, 8, writes);
        access_in(other_process, 1, distance, 8, writes);
    }
}

static void only_writers_of_one_line_in_one_process_collide(void **state G_GNUC_UNUSED)
{
    START(0);
    alternate(0, 8, WRITE);
    expect_misses(200, 200, 1);
    assert_int_equal(stats.counts[COUNT_INVALIDATIONS], 199);
    START(0);
    alternate(0, 8, READ);
    expect_misses(2, 2, 1);
    START(0);
    alternate(0, LINE, WRITE);
    expect_misses(2, 2, 2);
    START(0);
    alternate(1, 8, WRITE);
    expect_misses(2, 2, 2);
    assert_int_equal(stats.working_set.lines, 2);
    START(.cores = "1");
    alternate(0, 8, WRITE);
    expect_misses(1, 1, 1);
}

static void many_threads_take_few_cores(void **state G_GNUC_UNUSED)
{
    START(.cores = "4");
    for (uint32_t thread = 1; thread <= 10000; thread++) {
        access_in(0, 0, 0, 8, WRITE);
        access_in(0, thread, (uint64_t)thread * LINE, 8, WRITE);
    }
    assert_int_equal(hierarchy->cores->len, 4);
    assert_int_equal(hierarchy->handovers, 10000 - 3);
    expect_misses(10001, 10001, 10001);
}

/* One hot line among others that are used once, and then a loop that is one line too long. */
static void policies_differ(void **state G_GNUC_UNUSED)
{
    static const struct {
        char *shape;
        uint64_t hot, least, most;
    } cases[] = {{"256,4,lru", 1, 500, 500}, {"256,4,fifo", 25, 500, 500}, {"256,4,random", 0, 150, 250}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        START(.levels[LEVEL_L1D] = cases[i].shape);
        for (uint64_t line = 1; line <= 100; line++) {
            access_in(0, 0, 0, 8, READ);
            access_in(0, 0, line * LINE, 8, READ);
        }
        if (cases[i].hot)
            assert_int_equal(stats.counts[COUNT_L1D_MISSES], 100 + cases[i].hot);
        START(.levels[LEVEL_L1D] = cases[i].shape);
        sweep(100, 5, LINE, READ);
        assert_in_range(stats.counts[COUNT_L1D_MISSES], cases[i].least, cases[i].most);
    }
}

static void a_working_set_stops_at_its_allowance(void **state G_GNUC_UNUSED)
{
    START(0);
    hierarchy->pool.allowed = 3;
    sweep(1, 3, MIB, READ);
    assert_false(hierarchy->pool.ran_out);
    sweep(1, 5, MIB, READ);
    assert_true(hierarchy->pool.ran_out);
    assert_int_equal(stats.working_set.lines, 3);
}

static void describe_cache(const char *folder, int index, const char *const *values)
{
    static const char *const names[] = {"level", "type", "size", "ways_of_associativity",
                                        "coherency_line_size"};
    g_autofree char *inner = g_strdup_printf("%s/index%d", folder, index);

    g_mkdir(inner, 0700);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(inner, names[i], NULL);

        assert_true(values ? g_file_set_contents(path, values[i], -1, NULL) : g_unlink(path) == 0);
    }
    g_rmdir(inner);
}

static void expect_model(struct cache_options options, const char *expected)
{
    struct cache_config model;
    g_autoptr(GError) error = NULL;
    g_autofree char *text = cache_config_parse(&options, &model, &error) ? cache_config_describe(&model)
                                                                         : g_strdup(error->message);

    if (!strstr(text, expected))
        fail_msg("'%s' is not in '%s'", expected, text);
}

static void the_host_gives_defaults(void **state G_GNUC_UNUSED)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    struct cache_options options = {.host = folder};

    expect_model(options, "does not describe this machine's caches");
    describe_cache(folder, 0, (const char *[]){"1\n", "Data\n", "48K\n", "12\n", "128\n"});
    describe_cache(folder, 1, (const char *[]){"1\n", "Instruction\n", "64K\n", "4\n", "128\n"});
    describe_cache(folder, 2, (const char *[]){"2\n", "Unified\n", "1280K\n", "20\n", "128\n"});
    expect_model(options, "L1I 64 KiB 4-way, L1D 48 KiB 12-way, LLC 1280 KiB 20-way, TLB");
    describe_cache(folder, 3, (const char *[]){"3\n", "Unified\n", "107520K\n", "15\n", "128\n"});
    options.levels[LEVEL_L1D] = "24K";
    expect_model(options, "L1D 24 KiB 12-way, L2 1280 KiB 20-way, LLC 105 MiB 15-way, TLB 1536 pages of 4 "
                          "KiB 12-way, 128-byte");
    for (int i = 0; i < 4; i++)
        describe_cache(folder, i, NULL);
    g_rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_misses_in_each_level_that_is_too_small),
        cmocka_unit_test(a_stride_of_one_way_conflicts),
        cmocka_unit_test(an_access_that_spans_lines_touches_each),
        cmocka_unit_test(a_dirty_line_reaches_dram_once),
        cmocka_unit_test(the_tlb_holds_its_entries),
        cmocka_unit_test(only_writers_of_one_line_in_one_process_collide),
        cmocka_unit_test(many_threads_take_few_cores),
        cmocka_unit_test(policies_differ),
        cmocka_unit_test(a_working_set_stops_at_its_allowance),
        cmocka_unit_test(the_host_gives_defaults),
    };

    return cmocka_run_group_tests(tests, NULL, stop);
}
