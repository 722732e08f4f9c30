/* Targets of indirect transfers, in recordings made by hand. */
#include "analysis/cti/cti.h"
#include "expect.h"
#include "recording/losses.h"

#define CALLED_AND_LEFT                                                                                      \
    .counted = true, .edge_count = 2, .edges = {{NOTE_EDGE_CALLED, false, 0}, {NOTE_EDGE_EXIT, false, 0}}
#define SWITCH_AT(offset) .site_count = 1, .sites = {{NOTE_SITE_PATCH, offset}}

/* Each function is one block with one counter. */
enum {
    CALLER,
    RETURNER,
    RELAXED,
    ASSEMBLY,
    FUNCTION_COUNT
};
static const struct fake_block blocks[FUNCTION_COUNT] = {
    [CALLER] = {CODE("\x53\xff\xd0"), CALLED_AND_LEFT, SWITCH_AT(1)},
    [RETURNER] = {CODE("\x5b\xc3"), CALLED_AND_LEFT, SWITCH_AT(1)},
    [RELAXED] = {CODE("\x53\x67\xe8\0\1\0\0"), CALLED_AND_LEFT, SWITCH_AT(1)},
    [ASSEMBLY] = {CODE("\x53\xff\xe0"), CALLED_AND_LEFT},
};
static const struct fake_function functions[FUNCTION_COUNT] = {
    {"caller", "outer", .blocks = blocks + CALLER, .block_count = 1},
    {"_Z8returnerv", "inner", .blocks = blocks + RETURNER, .block_count = 1},
    {"relaxed", .blocks = blocks + RELAXED, .block_count = 1},
    {"assembly", .blocks = blocks + ASSEMBLY, .block_count = 1},
};

static struct recording_writer *writer;
static uint64_t starts[FUNCTION_COUNT];
static uint32_t transfer_count;

static void start(void)
{
    g_autoptr(Image) image = fake_image(functions, FUNCTION_COUNT);
    const struct recording_set sets[] = {
        {SET_MAIN, 1, .region = REGION_NONE},
        {SET_OUTER, 1, SET_MAIN, REGION("outer"), .entries = 1},
        {SET_OUTER_INNER, 1, SET_OUTER, REGION("inner"), .entries = 1},
        {SET_WORKER, 2, .region = REGION_NONE},
        {SET_WORKER_INNER, 2, SET_WORKER, REGION("inner"), .entries = 1},
    };

    assert_true(g_file_set_contents(SAMPLE_PATH, "", 0, NULL));
    writer = recording_writer_open(SAMPLE_PATH, &(struct recording_info){.has_targets = true}, NULL);
    assert_true(sample_store_module(writer, recording_add_module(writer, "00", "/bin/sample"), image, NULL));
    recording_put_process(writer, &(struct recording_process){.id = 1, .pid = 101});
    for (uint32_t id = 1; id <= 2; id++)
        recording_put_thread(writer, &(struct recording_thread){.id = id, .process = 1, .tid = 100 + id});
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++)
        recording_put_set(writer, &sets[i], NULL);
    for (int i = 0; i < FUNCTION_COUNT; i++)
        starts[i] = image_notes(image, NULL)->functions[i].code.start;
}

#define RAN(set, ...)                                                                                        \
    recording_put_counters(writer, set, 1, (__u64[FUNCTION_COUNT]){__VA_ARGS__}, FUNCTION_COUNT)

static void put(uint32_t set, int function, struct recording_transfer transfer)
{
    transfer.id = ++transfer_count;
    transfer.set = set;
    transfer.module = 1;
    transfer.site += starts[function] + 1;
    recording_put_transfer(writer, &transfer);
}

#define WENT(set, function, ...) put(set, function, (struct recording_transfer){__VA_ARGS__})
#define TO(function, offset) .target_module = 1, .target_address = starts[function] + (offset)
#define TO_LIBC(address) .target_file = "/lib/libc.so.6", .target_address = (address)

/* Like report_text(). If `by` is NULL it gives the summary, and if `columns` is NULL the notices. */
static char *cti_text(const char *by, const char *columns)
{
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    struct grouping grouping;
    struct table *rows = NULL;

    assert_true(grouping_parse_transfers(by ? by : "region", &grouping, NULL));

    g_autoptr(Cti) cti = cti_new(recording, &grouping, NULL);
    g_autoptr(Document) document = cti_document(cti, CTI_DEFAULT_HOTTEST, &rows);
    table_sort(rows, table_find_column(rows, cti_order(&grouping), NULL));
    return document_text(document, by ? rows : document->tables->pdata[REPORT_FACTS_INDEX + 1], columns);
}

static void expect(const char *by, const char *columns, const char *expected)
{
    g_autofree char *text = cti_text(by, columns);

    assert_string_equal(text, expected);
}

static void expect_among(const char *by, const char *columns, const char *words)
{
    g_autofree char *text = cti_text(by, columns);

    if (!strstr(text, words))
        fail_msg("'%s' is not in:\n%s", words, text);
}

static void write_nested_regions(void)
{
    start();
    RAN(SET_MAIN, [CALLER] = 1000);
    WENT(SET_MAIN, CALLER, TO(ASSEMBLY, 0), .count = 1000); /* outside every region, so not counted */
    RAN(SET_OUTER, [CALLER] = 50, [RETURNER] = 10);
    WENT(SET_OUTER, CALLER, TO(RETURNER, 0), .count = 20, .repeats = 19);
    WENT(SET_OUTER, CALLER, TO(RETURNER, 0), .count = 20, .repeats = 11);
    WENT(SET_OUTER, CALLER, TO_LIBC(0x500), .target_function = "puts", .count = 10, .repeats = 5);
    WENT(SET_OUTER, RETURNER, TO(CALLER, 2), .count = 10, .repeats = 9);
    RAN(SET_OUTER_INNER, [CALLER] = 30);
    WENT(SET_OUTER_INNER, CALLER, TO(RETURNER, 0), .count = 25, .repeats = 5);
    WENT(SET_OUTER_INNER, CALLER, TO_LIBC(0x700), .count = 5);
    RAN(SET_WORKER_INNER, [CALLER] = 20);
    WENT(SET_WORKER_INNER, CALLER, TO_LIBC(0x700), .count = 20, .repeats = 10);
    sample_finish(writer);
}

TEST(pairs_add_up_and_targets_are_distinct_over_a_rows_sets)
{
    write_nested_regions();
    expect("site", "site kind executions targets repeats repeat_rate lower_bounds",
           "caller+0x1 indirect_call 100 3 50 0.5 no|_Z8returnerv+0x1 return 10 1 9 0.9 no|");
    expect("region,site", "region executions self_executions targets repeats",
           "outer 80 50 3 40|inner 50 50 2 15|outer 10 10 1 9|");
    expect("thread,site", "thread executions targets", "101 80 3|102 20 1|101 10 1|");
    expect("region", "region indirect sites mean_targets most_targets repeats",
           "outer 90 2 2 3 49|inner 50 1 2 2 15|");
    expect("function", "function sites most_targets repeat_rate", "caller 1 3 0.5|_Z8returnerv 1 1 0.9|");
}

TEST(the_hottest_targets_have_names)
{
    write_nested_regions();
    expect("site", "target_1 target_1_share target_2 target_2_count target_3 target_3_module",
           "_Z8returnerv 0.65 libc.so.6+0x700 25 puts /lib/libc.so.6|caller+0x2 1 - - - -|");
}

TEST(the_summary_has_returns_apart_and_together)
{
    write_nested_regions();
    expect_among(NULL, "kind executions sites mean_targets most_targets repeats",
                 "call 0 - - - -|indirect_jump 0 0 - 0 0|indirect_call 100 1 3 3 50|return 10 1 1 1 9|"
                 "indirect_jump_or_call 100 1 3 3 50|indirect 110 2 2 3 59|");
    expect_among(NULL, "kind share", "|indirect 0.5|");

    g_autofree char *notices = cti_text("site", NULL);
    assert_null(strstr(notices, "lower bounds"));
    assert_null(strstr(notices, "--cti"));
}

TEST(direct_sites_and_inline_assembly_have_no_targets)
{
    start();
    RAN(SET_OUTER, [RELAXED] = 9, [ASSEMBLY] = 8);
    WENT(SET_OUTER, RELAXED, TO(CALLER, 0), .count = 9);
    WENT(SET_OUTER, ASSEMBLY, TO(CALLER, 0), .count = 8);
    sample_finish(writer);
    expect("site", "kind executions targets repeats target_1", "call 9 - - -|indirect_jump 8 - - -|");
    expect("region", "region sites traced lower_bounds", "outer 0 0 yes|inner 0 0 no|");
    expect_among("site", NULL, "inline assembly");
}

static void write_shortfall(uint64_t executions, uint64_t traced, uint64_t lost)
{
    start();
    RAN(SET_OUTER, [CALLER] = executions);
    WENT(SET_OUTER, CALLER, TO(RETURNER, 0), .count = traced);
    recording_put_loss(writer, 1, loss_name_of_arena(ARENA_LOST_TARGETS), NULL, lost);
    sample_finish(writer);
}

TEST(missing_transfers_make_lower_bounds)
{
    write_shortfall(10000, 9999, 0);
    expect("site", "executions traced lower_bounds", "10000 9999 no|");
    write_shortfall(10000, 9900, 0);
    expect("site", "executions traced lower_bounds", "10000 9900 yes|");
    expect_among("function", NULL, "lower bounds. Sites at which some transfers have no known target: 1.");
    write_shortfall(10000, 9999, 1);
    expect("site", "lower_bounds exact", "yes yes|");
    expect_among("region", NULL, "table of targets was full");
}

TEST(nonsense_in_the_table_does_no_harm)
{
    start();
    RAN(SET_OUTER, [CALLER] = 5);
    WENT(SET_OUTER, CALLER, .site = 1, .count = 5);
    WENT(SET_OUTER, CALLER, .site = UINT64_MAX / 2, .count = 5);
    WENT(SET_OUTER, CALLER, TO(RELAXED, 0), .repeats = 5);
    for (int i = 0; i < 2; i++)
        WENT(SET_OUTER, CALLER, .target_module = 1, .target_address = 16, .count = UINT64_MAX - 1,
             .repeats = UINT64_MAX);
    WENT(SET_OUTER, CALLER, .target_address = 32, .count = 1);
    sample_finish(writer);
    expect("site", "targets repeat_rate target_1 target_1_share target_2",
           "2 1 sample+0x10 1 (no file)+0x20|");
}

TEST(five_thousand_targets_are_exact)
{
    start();
    RAN(SET_OUTER, [CALLER] = 5000 * 5001 / 2);
    for (uint64_t i = 1; i <= 5000; i++)
        WENT(SET_OUTER, CALLER, TO_LIBC(i), .count = i, .repeats = i - 1);
    sample_finish(writer);
    expect("site", "targets repeats target_1 target_3_count lower_bounds",
           "5000 12497500 libc.so.6+0x1388 4998 no|");
}

TEST(code_without_a_twin_has_branches_of_unknown_direction)
{
    writer = sample_start_empty((struct recording_info){.mode = MODE_SAMPLED}, 1, true, true);
    recording_put_event(writer, &(struct recording_event){1, "instructions", 300, true});
    recording_add_ticks(writer, &(struct recording_ticks){1, 1, 1, TICK_DORMANT, 1, 1, .count = 10});
    sample_finish(writer);
    expect("site", "kind executions taken basis", "cond 1000 - estimated|");
    expect("function", "cond cond_taken cond_not_taken cond_unknown", "1000 0 0 1000|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(pairs_add_up_and_targets_are_distinct_over_a_rows_sets),
        SCRATCH_TEST(the_hottest_targets_have_names),
        SCRATCH_TEST(the_summary_has_returns_apart_and_together),
        SCRATCH_TEST(direct_sites_and_inline_assembly_have_no_targets),
        SCRATCH_TEST(missing_transfers_make_lower_bounds),
        SCRATCH_TEST(nonsense_in_the_table_does_no_harm),
        SCRATCH_TEST(five_thousand_targets_are_exact),
        SCRATCH_TEST(code_without_a_twin_has_branches_of_unknown_direction),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
