#include "analysis/report.h"
#include "recording/losses.h"
#include "sample.h"

#include <inttypes.h>
#include <string.h>

static void append_cell(GString *text, struct cell cell)
{
    if (cell.type == CELL_TEXT)
        g_string_append(text, cell.text);
    else if (cell.type == CELL_INTEGER)
        g_string_append_printf(text, "%" PRIu64, cell.integer);
    else if (cell.type == CELL_REAL)
        g_string_append_printf(text, "%g", cell.real);
    else
        g_string_append(text, cell.type == CELL_EMPTY ? "-" : cell.flag ? "yes" : "no");
}

/* The named columns, by bytes, with "|" after each row; or with NULL, the notices. */
static char *report(const char *by, const char *columns)
{
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    g_auto(GStrv) names = g_strsplit(columns ? columns : "", " ", -1);
    struct grouping grouping;
    struct table *rows = NULL;
    GString *text = g_string_new(NULL);

    assert_non_null(recording);
    assert_true(grouping_parse(by, &grouping, NULL));

    g_autoptr(Join) join = join_new(recording, &grouping, NULL);
    g_autoptr(Document) document = report_document(join, &rows);
    table_sort(rows, table_find_column(rows, "bytes", NULL));
    for (guint i = 0; i < rows->rows->len; i++) {
        for (char **name = names; *name; name++) {
            append_cell(text, table_cell(rows, i, table_find_column(rows, *name, NULL)));
            g_string_append(text, name[1] ? " " : "|");
        }
    }
    for (guint i = 0; !columns && i < document->notices->len; i++)
        g_string_append_printf(text, "%s\n", g_array_index(document->notices, struct notice, i).text);
    return g_string_free(text, FALSE);
}

static void expect_rows(const char *by, const char *columns, const char *expected)
{
    g_autofree char *text = report(by, columns);

    assert_string_equal(text, expected);
}

static void expect_notice(const char *by, const char *words)
{
    g_autofree char *text = report(by, NULL);

    if (!strstr(text, words))
        fail_msg("'%s' is not in:\n%s", words, text);
}

static void finish(struct recording_writer *writer)
{
    assert_true(recording_finish(writer, NULL));
    recording_writer_free(writer);
}

TEST(regions_include_nested_regions)
{
    finish(sample_start(false, true));
    expect_rows("region", "region entries instructions self_instructions bytes self_bytes exact",
                "outer 1 305 303 3624 1624 yes|inner 100 38 38 2208 2208 yes|");
    expect_rows("region", "read_bytes written_bytes copy_read_bytes stack_bytes bytes_per_entry",
                "816 808 1000 24 3624|112 96 1000 48 22.08|");
    expect_rows("region,thread", "region thread bytes", "outer 101 3624|inner 101 2000|inner 102 208|");
    expect_notice("region", "Counts are exact.");
    expect_notice("region", "cannot be counted (dbmbpf inspect says why): bare.");
}

TEST(percentiles_cover_all_threads_and_stay_below_the_total)
{
    finish(sample_start(false, true));
    expect_rows("region", "time_ns self_time_ns p50_ns p99_ns probed_p50_ns",
                "4100 1000 4100 4100 -|3590 3590 5 1568 -|");
}

TEST(other_groupings_count_each_set_once)
{
    finish(sample_start(false, true));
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
    finish(sample_start(true, true));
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
    recording_put_counters(writer, 7, 1, (__u64[SAMPLE_SLOTS]){[SLOT_NAMESAKE_CALLS] = 1}, SAMPLE_SLOTS);
    finish(writer);
    expect_rows("region", "region entries bytes_per_entry",
                "outer 1 3624|inner 100 22.08|(region 0000000000000abc) 0 -|idle 3 0|");
    expect_notice("region", "not in entries: (region 0000000000000abc).");
}

TEST(uncounted_time_comes_from_ticks_in_counted_contexts)
{
    struct recording_writer *writer = sample_start(false, true);
    const struct recording_ticks ticks[] = {
        {1, SET_OUTER, TICK_TWIN, 1, 1, NULL, 25},  {1, SET_OUTER_INNER, TICK_OTHER, 0, 0, "libc.so.6", 15},
        {1, SET_OUTER, TICK_KERNEL, 0, 0, NULL, 5}, {1, SET_OUTER, TICK_DORMANT, 1, 1, NULL, 4},
        {1, SET_OUTER, TICK_OWN, 0, 0, NULL, 1},    {1, SET_MAIN, TICK_KERNEL, 0, 0, NULL, 1000},
        {1, 0, TICK_DORMANT, 1, 0, NULL, 1000},
    };

    expect_notice("region", "not counted: unknown");
    for (size_t i = 0; i < G_N_ELEMENTS(ticks); i++)
        recording_add_ticks(writer, &ticks[i]);
    finish(writer);
    expect_notice("region", "48.0% (other libraries 30.0%, kernel 10.0%, dormant or uncountable code 8.0%)");
    expect_notice("region", "50 ticks, too few to trust");
    expect_rows("region", "ticks self_ticks uncounted_ticks", "50 35 24|15 15 15|");
    expect_rows("block", "ticks", "0|25|0|0|");
}

TEST(inexact_code_marks_only_its_rows)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_counters(writer, SET_OUTER, 1, (__u64[SAMPLE_SLOTS]){[SLOT_ASSEMBLY_CALLS] = 1},
                           SAMPLE_SLOTS);
    finish(writer);
    expect_rows("region", "region exact", "inner yes|outer no|");
    expect_notice("region", "cannot be decoded: assembly.");
    expect_notice("region", "not all exact");
}

TEST(a_live_snapshot_says_what_it_cut_off)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_counters(writer, SET_OUTER, 1, (__u64[SAMPLE_SLOTS]){3, 1}, SAMPLE_SLOTS);
    expect_notice("region", "unfinished");
    finish(writer);
    expect_notice("region", "mid-flight when the counters were read: at least 2.");
    expect_rows("function", "function exact", "_Z4copyv yes|scale no|");
}

TEST(every_loss_is_reported)
{
    struct recording_writer *writer = sample_start(false, true);

    recording_put_loss(writer, 1, loss_name_of_arena(ARENA_LOST_THREADS), NULL, 2);
    recording_put_loss(writer, 0, "from_the_future", "why", 7);
    finish(writer);
    expect_notice("region", "Lost in sample (PID 101): threads not counted, for lack of room: 2.");
    expect_notice("region", "Lost: from_the_future: 7 (why).");
    expect_rows("process", "exact", "no|");
}

TEST(a_module_that_was_never_stored_is_reported)
{
    finish(sample_start(false, false));
    expect_notice("region", "store their notes: /bin/sample.");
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
        SCRATCH_TEST(inexact_code_marks_only_its_rows),
        SCRATCH_TEST(a_live_snapshot_says_what_it_cut_off),
        SCRATCH_TEST(every_loss_is_reported),
        SCRATCH_TEST(a_module_that_was_never_stored_is_reported),
        cmocka_unit_test(a_wrong_grouping_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
