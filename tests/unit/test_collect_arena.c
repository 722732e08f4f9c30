/* Reading arenas, both sound and overwritten ones, and the allowance that the collector writes into them. */
#include "collect/arena/arena_tables.h"
#include "collect/arena/memory_allowance.h"
#include "collect/arena/module_loads.h"
#include "collect/limits/free_memory.h"
#include "fake_arena.h"
#include "sample.h"
#include "sparse_text.h"

#define COUNTER_BYTES (SAMPLE_COUNTERS * sizeof(uint64_t))

TEST(only_a_memfd_of_the_right_name_is_an_arena)
{
    g_auto(Descriptor) arena = fake_arena_new();
    g_auto(Descriptor) reopened = arena_reopen(arena, NULL);
    g_auto(Descriptor) other = memfd_create("other", 0);
    GError *error = NULL;

    assert_true(reopened >= 0);
    assert_int_equal(arena_reopen(other, &error), -1);
    expect_error(&error, DBMBPF_ERROR_FOREIGN, "not in memory that dbmbpf's runtime made");
}

TEST(counts_in_the_header_are_limited_to_the_tables)
{
    g_auto(Descriptor) arena = fake_arena_new();
    struct arena_header header;

    ARENA_SET(arena, header.module_count, UINT32_MAX);
    ARENA_SET(arena, header.thread_count, UINT32_MAX);
    ARENA_SET(arena, header.slot_count, UINT32_MAX);
    assert_true(arena_read_header(arena, &header, NULL));
    assert_int_equal(header.module_count, ARENA_MAX_MODULES);
    assert_int_equal(header.thread_count, ARENA_MAX_THREADS);
    assert_int_equal(header.slot_count, ARENA_MAX_SLOTS);
}

static void expect_damaged_header(int arena)
{
    GError *error = NULL;

    assert_false(arena_read_header(arena, &(struct arena_header){0}, &error));
    expect_error(&error, DBMBPF_ERROR_DAMAGED, "overwritten");
}

TEST(an_impossible_header_is_refused)
{
    g_auto(Descriptor) arena = fake_arena_new();

    ARENA_SET(arena, header.stride, sizeof(struct arena_set_stats) - 1);
    expect_damaged_header(arena);
    ARENA_SET(arena, header.stride, UINT64_C(1) << 48);
    expect_damaged_header(arena);
    ARENA_SET(arena, header.stride, FAKE_STRIDE);
    ARENA_SET(arena, header.version, LAYOUT_VERSION + 1);
    expect_damaged_header(arena);
    assert_int_equal(ftruncate(arena, 0), 0);
    expect_damaged_header(arena);
}

TEST(what_is_cleared_or_cut_off_reads_as_zeros)
{
    g_auto(Descriptor) arena = fake_arena_new();
    uint64_t slot = arena_slot_offset(FAKE_STRIDE, 2);

    assert_false(arena_has_data(arena, slot, FAKE_STRIDE));
    fake_arena_put(arena, 2, 0, 0x1122334455667788);
    assert_true(arena_has_data(arena, slot, 8));
    assert_false(arena_has_data(arena, slot - FAKE_STRIDE, 4096));

    assert_int_equal(ftruncate(arena, (off_t)slot + 2), 0);
    assert_int_equal(fake_arena_get(arena, 2, 0), 0x7788);
    assert_true(arena_clear_slots(arena, NULL));
    assert_int_equal(fake_arena_get(arena, 2, 0), 0);
    assert_true(arena_read_header(arena, &(struct arena_header){0}, NULL));
}

TEST(the_start_is_the_first_threads_last_switch_less_all_its_time)
{
    g_auto(Descriptor) arena = fake_arena_new();

    ARENA_SET(arena, header.slot_count, 4);
    ARENA_SET(arena, threads[0], .since = 1000);
    for (uint32_t slot = 1; slot <= 3; slot++)
        fake_arena_put(arena, slot, offsetof(struct arena_set_stats, cycles), UINT64_C(100) * slot);
    ARENA_SET(arena, sets[1], .owner = 1);
    ARENA_SET(arena, sets[2], .owner = 2);
    ARENA_SET(arena, sets[3], .owner = 1);
    assert_int_equal(arena_read_start(arena), 600);
    fake_arena_put(arena, 3, offsetof(struct arena_set_stats, cycles), UINT64_MAX);
    assert_int_equal(arena_read_start(arena), 0);
}

/*
 * Slots 1 to 3 are a root set, a region in it, and a sample of that. Returns whether `set` is accepted after
 * them.
 */
static bool is_accepted(struct arena_set set)
{
    g_auto(Descriptor) arena = fake_arena_new();
    g_autofree struct arena_set *sets = NULL;

    ARENA_SET(arena, sets[1], .owner = 1);
    ARENA_SET(arena, sets[2], .owner = 1, .parent = 1, .region = 50);
    ARENA_SET(arena, sets[3], .owner = 1, .parent = 2, .region = 50, .sample = 1);
    arena_write(arena, offsetof(struct arena, sets[4]), &set, sizeof(set));

    bool is_sound =
        arena_tables_read_sets(arena, &(struct arena_header){.thread_count = 2, .slot_count = 5}, &sets);
    assert_int_equal(sets[3].owner, 1);
    assert_int_equal(sets[4].owner, is_sound ? set.owner : 0);
    return is_sound;
}

TEST(impossible_sets_are_left_out)
{
    assert_true(is_accepted((struct arena_set){.owner = 2}));
    assert_true(is_accepted((struct arena_set){.owner = 1, .parent = 2, .region = 60}));
    assert_true(is_accepted((struct arena_set){.owner = 0, .parent = UINT32_MAX}));

    assert_false(is_accepted((struct arena_set){.owner = 3}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .region = 60}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = 1}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = 4, .region = 60}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = UINT32_MAX, .region = 60}));
    assert_false(is_accepted((struct arena_set){.owner = 2, .parent = 1, .region = 60}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = 3, .region = 60}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = 2, .region = 60, .sample = 1}));
    assert_false(is_accepted((struct arena_set){.owner = 1, .parent = 2, .region = 50, .sample = 9}));
}

TEST(a_chain_of_sets_ends_at_the_greatest_depth_whatever_it_claims)
{
    const uint32_t deepest = 1 + RECORDING_MAX_DEPTH;
    g_auto(Descriptor) arena = fake_arena_new();
    g_autofree struct arena_set *sets = NULL;

    for (uint32_t slot = 1; slot <= deepest + 2; slot++)
        ARENA_SET(arena, sets[slot], .owner = 1, .parent = slot - 1, .region = slot - 1, .chain_length = 0);
    assert_false(arena_tables_read_sets(
        arena, &(struct arena_header){.thread_count = 1, .slot_count = deepest + 3}, &sets));
    assert_int_equal(sets[deepest].owner, 1);
    assert_int_equal(sets[deepest + 1].owner, 0);
    assert_int_equal(sets[deepest + 2].owner, 0);
}

static bool add_load(GArray *modules, uint64_t offset, uint64_t size)
{
    g_autoptr(GByteArray) bytes = sample_elf(false);
    g_autoptr(Image) image = open_bytes(bytes, NULL);
    struct address_range noted = image_module(image)->counters;

    return module_loads_add(modules, 1, noted.end - noted.start,
                            (struct arena_module){.counters_offset = offset, .counters_size = size});
}

static void expect_counters(int arena, uint32_t slot, const GArray *modules, const char *expected)
{
    struct counter_window window;

    counter_window_start(&window, arena, arena_slot_offset(FAKE_STRIDE, slot));
    g_autoptr(GBytes) counters = module_loads_read(&g_array_index(modules, struct module_loads, 0), &window);
    expect_sparse(counters, expected);
}

TEST(the_loads_of_a_module_add_up)
{
    /*
     * The second load starts in a hole, 16 bytes before a page with data. The last is past the end of the
     * file.
     */
    const uint64_t offsets[] = {8192, (4 << 20) - 16, 8 << 20, UINT64_C(1) << 60};
    g_auto(Descriptor) arena = fake_arena_new();
    g_autoptr(GArray) modules = module_loads_new_array();

    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++)
        assert_true(add_load(modules, offsets[i], COUNTER_BYTES));
    assert_int_equal(modules->len, 1);
    fake_arena_put(arena, 1, offsets[0], 5);
    fake_arena_put(arena, 1, offsets[0] + 24, 30);
    fake_arena_put(arena, 1, offsets[0] + COUNTER_BYTES, 999);
    fake_arena_put(arena, 1, offsets[1] + 24, 4);
    fake_arena_put(arena, 1, offsets[1] + 40, 1);
    expect_counters(arena, 1, modules, "0:5 3:34 5:1");
    expect_counters(arena, 2, modules, "");
}

TEST(a_load_that_does_not_match_its_file_is_refused)
{
    g_autoptr(GArray) modules = module_loads_new_array();

    assert_false(add_load(modules, 8192, COUNTER_BYTES - 8));
    assert_false(add_load(modules, 8192, UINT64_MAX));
    assert_false(add_load(modules, UINT64_MAX - 8, COUNTER_BYTES));
    assert_int_equal(g_array_index(modules, struct module_loads, 0).offsets->len, 0);
}

/* Renews the allowance as if the arena were this process's. */
static struct arena_allowance renew(int arena, struct throttle throttle)
{
    struct proc *self = proc_open(getpid(), NULL);
    struct arena_header header;

    assert_true(allowance_renew(self, arena, &throttle, FAKE_SESSION));
    assert_true(arena_read_header(arena, &header, NULL));
    proc_unref(self);
    return header.allowance;
}

TEST(a_small_arena_gets_an_allowance_only_when_it_asks)
{
    g_auto(Descriptor) arena = fake_arena_new();

    assert_int_equal(renew(arena, (struct throttle){0}).bytes, 0);
    ARENA_SET(arena, header.allowance, .mapped = ARENA_FIRST_ALLOWANCE, .asked = 3);

    struct arena_allowance allowance = renew(arena, (struct throttle){0});
    assert_int_equal(allowance.answered, 3);
    assert_true(allowance.bytes > ARENA_FIRST_ALLOWANCE);
    assert_int_equal(allowance.mappings, memory_max_mappings() / 2);
    assert_int_equal(allowance.stopped_session, 0);
}

TEST(a_process_is_not_answered_until_its_filters_have_been_counted)
{
    g_auto(Descriptor) arena = fake_arena_new();

    ARENA_SET(arena, header.allowance, .asked = 1, .filter_watch = FILTERS_TO_COUNT);
    assert_int_equal(renew(arena, (struct throttle){.paid_at_ns = UINT64_MAX}).answered, 0);

    struct arena_allowance allowance = renew(arena, (struct throttle){0});
    assert_int_equal(allowance.answered, 1);
    assert_int_equal(allowance.filter_watch, FILTERS_COUNTED);
    assert_false(renew(arena, (struct throttle){0}).has_new_filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_memfd_of_the_right_name_is_an_arena),
        cmocka_unit_test(counts_in_the_header_are_limited_to_the_tables),
        cmocka_unit_test(an_impossible_header_is_refused),
        cmocka_unit_test(what_is_cleared_or_cut_off_reads_as_zeros),
        cmocka_unit_test(the_start_is_the_first_threads_last_switch_less_all_its_time),
        cmocka_unit_test(impossible_sets_are_left_out),
        cmocka_unit_test(a_chain_of_sets_ends_at_the_greatest_depth_whatever_it_claims),
        cmocka_unit_test(the_loads_of_a_module_add_up),
        cmocka_unit_test(a_load_that_does_not_match_its_file_is_refused),
        cmocka_unit_test(a_small_arena_gets_an_allowance_only_when_it_asks),
        cmocka_unit_test(a_process_is_not_answered_until_its_filters_have_been_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
