/* Reports of exact recordings that are made by hand: their rows, columns and notices. */
#include "analysis/report/report.h"
#include "expect.h"
#include "recording/losses.h"

TEST(regions_include_nested_regions)
{
    sample_finish(sample_start(false, true));
    expect_rows("region", "region entries instructions self_instructions bytes self_bytes counted_exactly",
                "outer 1 305 303 3624 1624 yes|inner 100 38 38 2208 2208 yes|");
    expect_rows("region", "read_bytes written_bytes copy_read_bytes stack_bytes bytes_per_entry",
                "816 808 1000 24 3624|112 96 1000 48 22.08|");
    expect_rows("region,thread", "region thread bytes", "outer 101 3624|inner 101 2000|inner 102 208|");
    /* Both call memcpy, which was not counted. */
    expect_rows("region", "region exact", "outer no|inner no|");
    expect_notice("region", "Within the annotated code, counts are exact.");
    expect_notice("region", "cannot be counted (dbmbpf inspect says why): bare.");
}

TEST(percentiles_cover_all_threads_and_stay_below_the_total)
{
    sample_finish(sample_start(false, true));
    expect_rows("region", "time_ns self_time_ns p50_ns p99_ns probed_p50_ns",
                "4100 1000 4100 4100 -|3590 3590 5 1568 -|");
}

TEST(other_groupings_count_each_set_once)
{
    sample_finish(sample_start(false, true));
    expect_rows("process", "process process_name instructions bytes", "101 sample 341 3832|");
    expect_rows("thread", "thread thread_name instructions", "101 main 305|102 worker 36|");
    expect_rows("function", "function demangled calls instructions",
                "_Z4copyv copy() 2 2|scale scale 3 339|");
    expect_rows("block", "block executions", "_Z4copyv+0x0 2|scale+0x1 110|scale+0x9 3|scale+0x0 3|");
    expect_rows("op", "op instructions", "jmp 2|mov 220|push 3|pop 3|ret 3|jnz 110|");
    expect_rows("line", "line instructions", "(unknown) 341|");
    expect_notice("line", "build with -g");
}

TEST(a_whole_process_has_a_row_for_everything)
{
    sample_finish(sample_start(true, true));
    expect_rows("region", "region entries time_ns instructions self_instructions",
                "(all) - 8000 346 5|outer 1 4100 305 303|inner 100 3590 38 38|");
    expect_rows("function", "function calls", "_Z4copyv 2|scale 3|scale 5|");
}

TEST(regions_without_traffic_or_entries_have_rows)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_set(
        writer,
        &(struct recording_set){
            .id = 6, .thread = 1, .parent = SET_MAIN, .region = region_hash("idle", 4), .entries = 3},
        NULL);
    recording_put_set(
        writer, &(struct recording_set){.id = 7, .thread = 1, .parent = SET_MAIN, .region = 0xabc}, NULL);
    recording_put_set(
        writer, &(struct recording_set){.id = 8, .thread = 1, .parent = SET_MAIN, .region = 0xdef}, NULL);
    recording_put_counters(writer, 7, 1, (__u64[SAMPLE_COUNTERS]){[COUNTER_NAMESAKE_CALLS] = 1},
                           SAMPLE_COUNTERS);
    sample_finish(writer);
    expect_rows("region", "region entries bytes_per_entry",
                "outer 1 3624|inner 100 22.08|(region 0000000000000abc) 0 -|idle 3 0|");
    expect_notice("region", "not in entries: (region 0000000000000abc).");
}

TEST(uncounted_time_comes_from_ticks_in_counted_contexts)
{
    struct recording_writer *writer = sample_start(false, true);
    const struct recording_ticks ticks[] = {
        {1, SET_OUTER, .place = TICK_TWIN, .module = 1, .block = 1, .count = 25},
        {1, SET_OUTER_INNER, .place = TICK_OTHER, .file = "libc.so.6", .count = 15},
        {1, SET_OUTER, .place = TICK_KERNEL, .count = 5},
        {1, SET_OUTER, .place = TICK_DORMANT, .module = 1, .block = 1, .count = 4},
        {1, SET_OUTER, .place = TICK_OWN, .count = 1},
        {1, SET_MAIN, .place = TICK_KERNEL, .count = 1000},
        {1, 0, .place = TICK_DORMANT, .module = 1, .count = 1000},
    };

    expect_notice("region", "not counted: unknown");
    for (size_t i = 0; i < G_N_ELEMENTS(ticks); i++)
        recording_add_ticks(writer, &ticks[i]);
    sample_finish(writer);
    expect_notice("region", "48.0% (other libraries 30.0%, kernel 10.0%, dormant or uncountable code 8.0%)");
    expect_notice("region", "50 ticks inside regions, too few to trust");
    expect_rows("region", "ticks self_ticks uncounted_ticks", "50 35 24|15 15 15|");
    expect_rows("block", "ticks", "0|25|0|0|");
    expect_rows("function", "function ticks",
                "_Z4copyv 0|scale 25|(no symbol) 15|(kernel) 5|(dbmbpf's runtime) 1|");
}

TEST(code_without_notes_has_time_and_no_counts)
{
    struct recording_writer *writer = sample_start(false, true);
    const struct recording_ticks ticks[] = {
        {1, SET_OUTER, .place = TICK_OTHER, .file = "/lib/a.so", .function = "step", .address = 16,
         .count = 10},
        {1, SET_OUTER, .place = TICK_OTHER, .file = "/lib/a.so", .function = "step", .address = 32,
         .count = 20},
        {1, SET_OUTER, .place = TICK_OTHER, .file = "/lib/b.so", .function = "step", .address = 16,
         .count = 30},
        {1, SET_OUTER, .place = TICK_OTHER, .module = 1, .function = "_Z3gccv", .address = 48, .count = 35},
        {1, SET_OUTER, .place = TICK_OTHER, .count = 5},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(ticks); i++)
        recording_add_ticks(writer, &ticks[i]);
    sample_finish(writer);
    expect_rows("function", "demangled module ticks time_share instructions calls basis",
                "copy() /bin/sample 0 0 2 2 counted|scale /bin/sample 0 0 339 3 counted|"
                "gcc() /bin/sample 35 0.35 - - not_counted|step /lib/b.so 30 0.3 - - not_counted|"
                "step /lib/a.so 20 0.2 - - not_counted|step /lib/a.so 10 0.1 - - not_counted|"
                "(no symbol) (no file) 5 0.05 - - not_counted|");
    expect_notice("region", "gcc() in sample 35.0%, step in b.so 30.0%");
    expect_notice("region", "is missing. It took 100.0% of the CPU time in regions.");
}

TEST(events_are_columns_and_not_time)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_event(writer, &(struct recording_event){.id = 1, .name = "page-faults", .period = 10});
    recording_add_ticks(writer, &(struct recording_ticks){1, SET_OUTER, 1, TICK_KERNEL, .count = 3});
    recording_add_ticks(writer, &(struct recording_ticks){1, SET_OUTER_INNER, 1, TICK_OTHER, .count = 4});
    recording_add_ticks(writer, &(struct recording_ticks){1, SET_WORKER_INNER, 1, TICK_OTHER, .count = 1});
    sample_finish(writer);
    expect_rows("region", "region event_page_faults ticks", "outer 70 0|inner 50 0|");
    expect_rows("thread", "event_page_faults", "70|10|");
    expect_rows("process", "event_page_faults", "80|");
}

TEST(a_inherited_region_has_the_counts_and_not_the_time)
{
    struct recording_writer *writer = sample_start(false, true);
    struct recording_set inherited = {.id = 6,
                                      .thread = 2,
                                      .parent = SET_WORKER,
                                      .region = REGION("outer"),
                                      .cycles = 4000,
                                      .inherited = true};
    struct recording_set inside = {
        .id = 7, .thread = 2, .parent = 6, .region = REGION("idle"), .entries = 1, .cycles = 600};

    recording_put_set(writer, &inherited, NULL);
    recording_put_set(writer, &inside, NULL);
    recording_put_counters(writer, 6, 1, (__u64[SAMPLE_COUNTERS]){[COUNTER_NAMESAKE_CALLS] = 20},
                           SAMPLE_COUNTERS);
    recording_put_counters(writer, 7, 1, (__u64[SAMPLE_COUNTERS]){[COUNTER_NAMESAKE_CALLS] = 3},
                           SAMPLE_COUNTERS);
    assert_true(recording_commit(writer, NULL));
    expect_rows("region", "region instructions time_ns self_time_ns",
                "outer 328 4100 1000|inner 38 3590 3590|idle 3 300 300|");

    g_autofree char *notices = report_text("region,thread", NULL);
    assert_null(strstr(notices, "Already open"));
    inherited.entries = 1;
    recording_put_set(writer, &inherited, NULL);
    sample_finish(writer);
    expect_rows("region", "time_ns", "6400|3590|300|");
}

TEST(regions_named_at_run_time_have_their_names)
{
    static const char *const names[] = {"GET", REGION_TOO_MANY_NAMES, REGION_NAMED_AT_RUN_TIME};
    struct recording_writer *writer = sample_start(false, true);

    recording_put_name(writer, REGION("GET"), "GET");
    recording_put_name(writer, REGION("outer"), "forged");
    for (uint32_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct recording_set set = {
            .id = 6 + i, .thread = 1, .parent = SET_MAIN, .region = REGION(names[i]), .entries = 1};

        recording_put_set(writer, &set, NULL);
    }
    sample_finish(writer);
    expect_rows("region", "region", "outer|inner|GET|(too many names)|(named at run time)|");
    expect_notice("region", "(named at run time) stands for");
}

TEST(many_processes_share_one_notice_of_a_loss)
{
    struct recording_writer *writer = sample_start(false, true);

    for (uint32_t id = 2; id <= 3; id++) {
        recording_put_process(writer, &(struct recording_process){
                                          .id = id, .parent = id - 1, .pid = 200 + id, .name = "child"});
        recording_put_loss(writer, id, loss_name_of_arena(ARENA_LOST_THREADS), NULL, id);
    }
    sample_finish(writer);
    expect_notice("region", "Lost in child (PID 202) and 1 more: threads not counted, for lack of room: 5.");
    expect_rows("process", "process parent", "101 -|202 101|203 202|");
}

TEST(inexact_code_marks_only_its_rows)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_counters(writer, SET_OUTER, 1, (__u64[SAMPLE_COUNTERS]){[COUNTER_ASSEMBLY_CALLS] = 1},
                           SAMPLE_COUNTERS);
    sample_finish(writer);
    expect_rows("region", "region counted_exactly", "inner yes|outer no|");
    expect_notice("region", "cannot be decoded: assembly.");
    expect_notice("region", "not all exact");
}

TEST(a_live_snapshot_says_what_it_cut_off)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_counters(writer, SET_OUTER, 1, (__u64[SAMPLE_COUNTERS]){3, 1}, SAMPLE_COUNTERS);
    expect_notice("region", "unfinished");
    sample_finish(writer);
    expect_notice("region", "mid-flight when the counters were read: at least 2.");
    expect_rows("function", "function exact", "_Z4copyv yes|scale no|");
}

TEST(a_recording_too_large_to_solve_set_by_set_has_the_same_sums)
{
    sample_finish(sample_start(true, true));

    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    recording->counter_bytes = UINT64_MAX;

    g_autoptr(Join) join = join_new(recording, &(struct grouping){.by[BY_PROCESS] = true}, NULL);
    const struct row *row = join->rows.items->pdata[0];
    assert_int_equal(row->total[METRIC_INSTRUCTIONS], 346);
    assert_int_equal(row->total[METRIC_BYTES], 3872);
}

TEST(every_loss_is_reported)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_loss(writer, 1, loss_name_of_arena(ARENA_LOST_THREADS), NULL, 2);
    recording_put_loss(writer, 0, "from_the_future", "why", 7);
    sample_finish(writer);
    expect_notice("region", "Lost in sample (PID 101): threads not counted, for lack of room: 2.");
    expect_notice("region", "Lost: from_the_future: 7 (why).");
    expect_rows("process", "exact", "no|");
}

TEST(a_module_that_was_never_stored_is_reported)
{
    sample_finish(sample_start(false, false));
    expect_notice("region", "found them damaged: /bin/sample.");
    expect_rows("region", "entries instructions exact", "1 0 no|100 0 no|");
}

TEST(a_wrong_grouping_is_refused)
{
    static const char *const lists[] = {"", "region,", "regions", "op,op"};
    struct grouping grouping;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        assert_false(grouping_parse(lists[i], &grouping, &error));
        expect_error(&error, DBMBPF_ERROR_USAGE, "--by");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(regions_include_nested_regions),
        SCRATCH_TEST(percentiles_cover_all_threads_and_stay_below_the_total),
        SCRATCH_TEST(other_groupings_count_each_set_once),
        SCRATCH_TEST(a_whole_process_has_a_row_for_everything),
        SCRATCH_TEST(regions_without_traffic_or_entries_have_rows),
        SCRATCH_TEST(uncounted_time_comes_from_ticks_in_counted_contexts),
        SCRATCH_TEST(code_without_notes_has_time_and_no_counts),
        SCRATCH_TEST(events_are_columns_and_not_time),
        SCRATCH_TEST(a_inherited_region_has_the_counts_and_not_the_time),
        SCRATCH_TEST(regions_named_at_run_time_have_their_names),
        SCRATCH_TEST(many_processes_share_one_notice_of_a_loss),
        SCRATCH_TEST(inexact_code_marks_only_its_rows),
        SCRATCH_TEST(a_live_snapshot_says_what_it_cut_off),
        SCRATCH_TEST(a_recording_too_large_to_solve_set_by_set_has_the_same_sums),
        SCRATCH_TEST(every_loss_is_reported),
        SCRATCH_TEST(a_module_that_was_never_stored_is_reported),
        cmocka_unit_test(a_wrong_grouping_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
