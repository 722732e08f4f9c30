/* Basic block vectors from handmade pieces of the sample recording (sample.h). */
#include "analysis/bbv/vectors.h"
#include "recording/piece_changes.h"
#include "sample.h"

#include <inttypes.h>

/* The blocks of `scale` have 1, 3 and 2 instructions. */
enum {
    BLOCK_PUSH,
    BLOCK_LOOP,
    BLOCK_RETURN,
    NOWHERE,
};

/* A piece to write. */
struct cut {
    uint32_t thread; /* also the id of the thread's root set */
    uint64_t end;
    bool by_clock;
    uint32_t block; /* that was about to run, or NOWHERE */
    int64_t gains[SAMPLE_COUNTERS];
};

static struct recording_writer *start(uint64_t interval, uint32_t threads)
{
    return sample_start_empty((struct recording_info){.interval = interval}, threads, true, false);
}

static void add_cut(struct recording_writer *writer, struct cut cut, uint32_t set)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct change last = {0};
    struct recording_piece piece = {.thread = cut.thread,
                                    .start = cut.end - 10,
                                    .end = cut.end,
                                    .by_clock = cut.by_clock,
                                    .module = cut.block != NOWHERE,
                                    .block = cut.block};

    for (uint32_t counter = SAMPLE_COUNTERS; counter-- > 0;) {
        if (cut.gains[counter] || (counter == 0 && piece.module))
            changes_append(bytes, &last, (struct change){set, 1, counter, (uint64_t)cut.gains[counter]});
    }
    recording_add_piece(writer, &piece, bytes);
}

static void add_cuts(struct recording_writer *writer, const struct cut *cuts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_cut(writer, cuts[i], cuts[i].thread);
}
#define ADD_CUTS(writer, ...)                                                                                \
    add_cuts(writer, (struct cut[]){__VA_ARGS__}, G_N_ELEMENTS(((struct cut[]){__VA_ARGS__})))
#define PUT_TOTALS(writer, set, ...)                                                                         \
    recording_put_counters(writer, set, 1, (__u64[SAMPLE_COUNTERS]){__VA_ARGS__}, SAMPLE_COUNTERS)

/* As in "101 1:1 2:6 >2|": the thread, the entries and the next block of each interval. */
static char *describe(const struct recording *recording, struct vector_selection selection, GError **error)
{
    g_autoptr(Vectors) vectors = vectors_open(recording, &selection, error);
    GString *text = g_string_new(NULL);

    for (const struct interval *interval; vectors && (interval = vectors_next(vectors, error));) {
        uint64_t sum = 0;

        g_string_append_printf(text, "%u", interval->thread ? interval->thread->record.tid : 0);
        for (const struct vector_entry *entry = interval->entries;
             entry < interval->entries + interval->entry_count; sum += entry++->instructions) {
            g_string_append_printf(text, " %u:%" PRIu64, entry->id, entry->instructions);
            assert_int_equal(entry->executions * vectors_block(vectors, entry->id)->instructions,
                             entry->instructions);
        }
        assert_int_equal(sum, interval->metrics[METRIC_INSTRUCTIONS]);
        g_string_append_printf(text, interval->next_id ? " >%u|" : "|", interval->next_id);
    }
    return g_string_free(text, FALSE);
}

static void expect_vectors(struct vector_selection selection, const char *expected)
{
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    g_autoptr(GError) error = NULL;
    g_autofree char *text = describe(recording, selection, &error);

    assert_null(error);
    assert_string_equal(text, expected);
}

static void expect_failure(const char *region, enum dbmbpf_error code, const char *words)
{
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    g_autoptr(GError) error = NULL;

    g_free(describe(recording, (struct vector_selection){.region = region}, &error));
    expect_error(&error, code, words);
}

static const struct vector_selection by_thread = {0}, global = {.global = true};

TEST(an_execution_in_mid_flight_is_where_the_clock_left_it)
{
    struct recording_writer *writer = start(5, 1);

    ADD_CUTS(writer, {1, 10, true, NOWHERE, {0}}, {1, 20, true, BLOCK_LOOP, {1, 2}},
             {1, 30, true, BLOCK_RETURN, {0, 3}}, {1, 40, true, NOWHERE, {[COUNTER_NAMESAKE_CALLS] = 4}});
    PUT_TOTALS(writer, 1, 2, 6, [COUNTER_NAMESAKE_CALLS] = 4);
    sample_finish(writer);
    expect_vectors(by_thread, "101 1:1 2:6 >2|101 2:9 >3|101 3:2 4:4|101 1:1 2:3 3:2|");
    expect_vectors(global, "0 1:1 2:6 >2|0 2:9 >3|0 3:2 4:4|0 1:1 2:3 3:2|");
}

TEST(ticks_are_merged_and_kept_within_the_totals)
{
    struct recording_writer *writer = start(10, 1);

    ADD_CUTS(writer, {1, 10, false, NOWHERE, {1, 1}}, {1, 20, false, NOWHERE, {0, 2}},
             {1, 30, false, NOWHERE, {0, -2, [COUNTER_NAMESAKE_CALLS] = 7}},
             {1, 40, false, NOWHERE, {0, 100}});
    PUT_TOTALS(writer, 1, 2, 8);
    sample_finish(writer);
    expect_vectors(by_thread, "101 1:1 2:9 3:2|101 2:15|101 1:1 3:2|");
}

TEST(a_tick_after_the_clock_starts_from_zero)
{
    struct recording_writer *writer = start(5, 1);

    ADD_CUTS(writer, {1, 10, true, BLOCK_LOOP, {1, 2}}, {1, 20, false, NOWHERE, {1, 5}});
    PUT_TOTALS(writer, 1, 1, 9);
    sample_finish(writer);
    expect_vectors(by_thread, "101 1:1 2:6 >2|101 2:9 3:2|101 2:12|");
}

TEST(global_intervals_follow_time)
{
    struct recording_writer *writer = start(3, 3);

    ADD_CUTS(writer, {1, 100, false, NOWHERE, {0, 1}}, {1, 200, false, NOWHERE, {0, 2}},
             {1, 300, false, NOWHERE, {0, 4}}, {2, 100, false, NOWHERE, {[COUNTER_NAMESAKE_CALLS] = 5}});
    PUT_TOTALS(writer, 1, 0, 7);
    PUT_TOTALS(writer, 2, [COUNTER_NAMESAKE_CALLS] = 6);
    PUT_TOTALS(writer, 3, [COUNTER_NAMESAKE_CALLS] = 20);
    recording_put_set(writer, &(struct recording_set){.id = 2, .thread = 2, .cycles = 160}, NULL);
    sample_finish(writer);
    expect_vectors(by_thread, "101 1:3|101 1:6|101 1:12|102 2:5|102 2:1|103 2:20|");
    expect_vectors(global, "0 1:3 2:5|0 1:6 2:1|0 1:12|0 2:20|");
}

TEST(threads_that_follow_each_other_are_not_one_global_interval)
{
    struct recording_writer *writer = start(6, 4);

    for (uint32_t thread = 1; thread <= 4; thread++) {
        ADD_CUTS(writer, {thread, 100UL * thread, true, NOWHERE, {0}});
        PUT_TOTALS(writer, thread, 0, 1);
    }
    sample_finish(writer);
    expect_vectors(global, "0 1:6|0 1:6|");
}

TEST(a_region_has_those_inside_it)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_info(writer, &(struct recording_info){.interval = 100});
    add_cut(writer, (struct cut){1, 10, true, BLOCK_LOOP, {1, 40}}, SET_OUTER);
    sample_finish(writer);
    expect_vectors(by_thread, "101 1:1 2:120 >2|101 2:180 3:2 4:2|102 1:2 2:30 3:4|");
    expect_vectors((struct vector_selection){.region = "outer"}, "101 1:1 2:120 >2|101 2:180 3:2 4:2|");
    expect_vectors((struct vector_selection){.region = "inner"}, "101 4:2|102 1:2 2:30 3:4|");
    expect_failure("idle", DBMBPF_ERROR_NOT_FOUND, "it has outer, inner");
}

TEST(a_growing_recording_is_read_as_far_as_it_went)
{
    struct recording_writer *writer = start(3, 1);

    ADD_CUTS(writer, {1, 10, true, NOWHERE, {0, 1}}, {9, 10, true, NOWHERE, {0, 1}});
    PUT_TOTALS(writer, 1, 0, 5);
    assert_true(recording_commit(writer, NULL));

    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    ADD_CUTS(writer, {1, 20, true, NOWHERE, {0, 1}});
    assert_true(recording_commit(writer, NULL));

    g_autofree char *text = describe(recording, by_thread, NULL);
    assert_string_equal(text, "101 1:3|101 1:12|");
    recording_writer_free(writer);
}

TEST(a_replaced_recording_is_noticed)
{
    g_autoptr(GError) error = NULL;

    sample_finish(start(3, 1));

    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    sample_finish(sample_start_empty((struct recording_info){.started_us = 1}, 1, true, false));
    assert_null(vectors_open(recording, &by_thread, &error));
    expect_error(&error, DBMBPF_ERROR_SYSTEM, "replaced");
}

TEST(a_sample_has_no_intervals)
{
    sample_finish(sample_start_empty((struct recording_info){.mode = MODE_SAMPLED}, 1, true, false));
    expect_failure(NULL, DBMBPF_ERROR_UNSUPPORTED, "--interval");
}

TEST(damaged_pieces_are_refused)
{
    static const char *const edits[] = {
        "thread = 7",      "thread = 'x'",          "thread = 2", "module = 7", "block = 3",
        "changes = x'80'", "changes = x'01070100'",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        struct recording_writer *writer = start(3, 2);
        g_autofree char *sql = g_strconcat("UPDATE pieces SET ", edits[i], NULL);

        ADD_CUTS(writer, {1, 10, true, BLOCK_LOOP, {1, 1}});
        PUT_TOTALS(writer, 1, 1, 5);
        sample_finish(writer);
        sample_alter(sql);
        expect_failure(NULL, DBMBPF_ERROR_DAMAGED, SAMPLE_PATH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_execution_in_mid_flight_is_where_the_clock_left_it),
        SCRATCH_TEST(ticks_are_merged_and_kept_within_the_totals),
        SCRATCH_TEST(a_tick_after_the_clock_starts_from_zero),
        SCRATCH_TEST(global_intervals_follow_time),
        SCRATCH_TEST(threads_that_follow_each_other_are_not_one_global_interval),
        SCRATCH_TEST(a_region_has_those_inside_it),
        SCRATCH_TEST(a_growing_recording_is_read_as_far_as_it_went),
        SCRATCH_TEST(a_replaced_recording_is_noticed),
        SCRATCH_TEST(a_sample_has_no_intervals),
        SCRATCH_TEST(damaged_pieces_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
