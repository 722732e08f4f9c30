/*
 * Estimates that can be worked out by hand. A call of the sample's function `scale` whose loop makes P passes
 * runs 3 + 3P instructions.
 */
#include "analysis/counts/slowdown.h"
#include "expect.h"

static const struct recording_info every = {.mode = MODE_EVERY, .every = 10};
static const struct recording_info bursts = {
    .mode = MODE_SAMPLED, .budget = 0.01, .burst_share = 0.1, .overhead = 0.008};

#define CONTEXT(...)                                                                                         \
    (struct recording_set)                                                                                   \
    {                                                                                                        \
        .thread = 1, .parent = 1, .region = REGION("outer"), __VA_ARGS__                                     \
    }

static void put(struct recording_writer *writer, struct recording_set set, uint64_t calls, uint64_t passes)
{
    recording_put_set(writer, &set, NULL);
    if (calls)
        recording_put_counters(writer, set.id, 1, (__u64[SAMPLE_COUNTERS]){calls, passes}, SAMPLE_COUNTERS);
}

/* `count` groups, each with these entries, cycles and passes. */
struct sample_groups {
    uint32_t count;
    uint64_t entries;
    uint64_t cycles;
    uint64_t passes;
    uint64_t swing; /* added to the passes of odd groups, and taken from the others' */
};

/* A context's groups are sets with the IDs that follow its own. */
static void put_samples(struct recording_writer *writer, struct recording_set context,
                        struct sample_groups groups)
{
    for (uint32_t k = 1; k <= groups.count; k++) {
        struct recording_set sample = {context.id + k,         context.thread, context.id,
                                       context.region,         .sample = k,    .entries = groups.entries,
                                       .cycles = groups.cycles};

        put(writer, sample, MAX(groups.entries, 1),
            k % 2 ? groups.passes + groups.swing : groups.passes - groups.swing);
    }
}

static void put_sampled(struct recording_writer *writer, struct recording_set context,
                        struct sample_groups groups)
{
    put(writer, context, 0, 0);
    put_samples(writer, context, groups);
}

TEST(the_first_execution_is_added_and_not_scaled)
{
    struct recording_writer *writer = sample_start_empty(every, 1, false, false);
    struct recording_set context = CONTEXT(.id = 10, .entries = 801, .counted_entries = 1);

    put(writer, context, 1, 999);
    put_samples(writer, context, (struct sample_groups){8, .entries = 10, .passes = 90, .swing = 10});
    sample_finish(writer);
    /* Residuals of 30: 2.365 * 800 * sqrt(1 - 80 / 800) * sqrt(8 * 900 * 8 / 7) / 80 = 2035. Unseen: 21600 *
     * 3 / 80. */
    expect_rows("region", "entries instructions instructions_error basis exact",
                "801 27000 2190 estimated no|");
    expect_rows("function", "calls instructions instructions_error", "801 27000 2190|");
    expect_rows("op", "op instructions instructions_error",
                "mov 16398 1441|push 801 27|pop 801 27|ret 801 27|jnz 8199 721|");
    expect_notice("region", "one execution in 10");
}

TEST(without_a_sample_the_error_is_unknown)
{
    struct recording_writer *writer = sample_start_empty(every, 1, false, false);

    put(writer, CONTEXT(.id = 10, .entries = 5, .counted_entries = 1), 1, 9);
    put(writer, (struct recording_set){20, 1, 1, REGION("inner"), .entries = 1, .counted_entries = 1}, 1, 1);
    sample_finish(writer);
    expect_rows("region", "region instructions instructions_error basis exact",
                "outer 150 - estimated no|inner 6 0 counted yes|");
    expect_notice("region", "error is unknown");
}

TEST(threads_with_few_samples_are_pooled_and_others_are_not)
{
    struct recording_writer *writer = sample_start_empty(every, 3, false, false);
    struct recording_set context = CONTEXT(.id = 10, .entries = 800);

    put_sampled(writer, context, (struct sample_groups){8, .entries = 10, .passes = 990});
    context = (struct recording_set){20, 2, 2, REGION("outer"), .entries = 40};
    put_sampled(writer, context, (struct sample_groups){4, .entries = 1, .passes = 9});
    put(writer, (struct recording_set){30, 3, 3, REGION("outer"), .entries = 7}, 0, 0);
    sample_finish(writer);
    expect_rows("thread", "thread instructions", "101 240000|102 1200|103 210|");
    /* No group differs, which leaves the rule of three: 217290 uncounted * 3 / 84. */
    expect_rows("region", "instructions instructions_error", "241410 7760|");
}

TEST(short_regions_in_bursts_are_scaled_by_entries)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 1000, .cycles = 92000),
                (struct sample_groups){8, 10, 2000, 90, 0});
    sample_finish(writer);
    expect_rows("region", "instructions instructions_error time_ns", "30000 1035 54000|");
    expect_notice("region", "covered 10% of the time, with a budget of 1% and an overhead of about 0.8%");
}

/* The bursts saw 8 of 8000 entries, far fewer than their share of the time, and the others were held up. */
TEST(a_few_short_executions_are_scaled_by_entries_whatever_their_time)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 8000, .cycles = 80000000),
                (struct sample_groups){8, 1, 200, 9, 0});
    sample_finish(writer);
    /* 30 instructions each, and the rule of three: 7992 * 30 * 3 / 8. */
    expect_rows("region", "instructions instructions_error", "240000 89910|");
}

/* Each counted execution was its set's first, and so took 20 times as long as the others. */
TEST(time_does_not_overrule_entries_that_contradict_it)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 800, .cycles = 7200),
                (struct sample_groups){4, 1, 200, 9, 0});
    sample_finish(writer);
    expect_rows("region", "instructions", "24000|");
}

static const struct sample_groups long_run = {8, .cycles = 1000, .passes = 333};

TEST(long_regions_are_scaled_by_cycles_and_the_slowdown)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 1, .cycles = 72000), long_run);
    sample_finish(writer);
    /* 8016 counted, and 9 times that uncounted at a slowdown of 4.98%, which may be out by 4.98%, and
     * since one loop does all the work, by 20.93% more in quadrature. */
    expect_rows("region", "instructions instructions_error", "83752 16298|");
}

TEST(an_increment_costs_more_the_more_counters_are_busy)
{
    const double each = 1000;
    struct twin_work one = {.increments = each, .squared_increments = each * each};
    struct twin_work hundred = {.increments = 100 * each, .squared_increments = 100 * each * each};
    struct twin_work million = {.increments = 1e6 * each, .squared_increments = 1e6 * each * each};

    assert_float_equal(slowdown_cycles(&one) / one.increments, 0.142, 1e-4);
    assert_float_equal(slowdown_cycles(&hundred) / hundred.increments, 0.34, 1e-4);
    assert_float_equal(slowdown_cycles(&million) / million.increments, 0.7, 1e-4);
    one.indirect_calls = each;
    assert_float_equal(slowdown_cycles(&one) / each, 0.142 + 0.75, 1e-4);
}

TEST(chance_cancels_over_many_loops)
{
    struct twin_work one = {.increments = 1000, .squared_increments = 1e6};
    struct twin_work hundred = {.increments = 1e5, .squared_increments = 1e8};

    assert_float_equal(slowdown_chance(&one), 0.2, 1e-4);
    assert_float_equal(slowdown_chance(&hundred), 0.02, 1e-4);
    assert_float_equal(slowdown_chance(&(struct twin_work){0}), 0, 1e-4);
}

TEST(an_unrolled_loop_only_widens_the_interval)
{
    struct twin_work work = {.unrolled_rounds = 1000};

    assert_float_equal(slowdown_cycles(&work), 0, 1e-4);
    assert_float_equal(slowdown_error(&work), 140, 1e-4);
}

TEST(a_long_sleep_is_not_taken_for_work)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 1, .cycles = 7200000), long_run);
    sample_finish(writer);
    expect_rows("region", "instructions", "83752|");
}

TEST(retired_instructions_take_the_place_of_cycles)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 1, .cycles = 72000), long_run);
    recording_put_event(writer, &(struct recording_event){1, "instructions", 7, true});
    recording_add_ticks(writer, &(struct recording_ticks){1, 10, 1, TICK_DORMANT, 1, 1, .count = 10000});
    recording_add_ticks(writer, &(struct recording_ticks){1, 10, 1, TICK_OTHER, .count = 5000});
    sample_finish(writer);
    expect_rows("region", "instructions instructions_error", "78016 1372|");
}

TEST(what_no_burst_reached_has_no_counts)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, false);

    put_sampled(writer, CONTEXT(.id = 10, .entries = 1000, .cycles = 84000),
                (struct sample_groups){8, 10, 2000, 90, 0});
    put(writer, (struct recording_set){20, 1, 10, REGION("inner"), .entries = 2, .cycles = 1000}, 0, 0);
    recording_add_ticks(writer, &(struct recording_ticks){1, 20, 0, TICK_DORMANT, 1, 3, .count = 1});
    sample_finish(writer);
    expect_rows("region", "region entries instructions instructions_error bytes_per_entry basis",
                "outer 1000 30000 1335 168 estimated|inner 2 - - - not_reached|");
    expect_rows("function", "function instructions ticks", "scale 30000 0|_Z4copyv - 1|");
    expect_notice("region", "no sample reached");
    expect_notice("region", "not counted: 0.0%");
}

TEST(a_thread_that_few_bursts_saw_has_no_interval)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, true, false);

    put_sampled(writer, CONTEXT(.id = 10, .cycles = 18000),
                (struct sample_groups){2, .cycles = 1000, .passes = 9});
    sample_finish(writer);
    expect_rows("thread", "instructions instructions_error", "601 -|");
}

TEST(counts_left_from_an_earlier_recording_are_not_a_sample)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, true, false);

    put(writer, (struct recording_set){.id = 1, .thread = 1, .cycles = 9000}, 1, 40);
    sample_finish(writer);
    expect_rows("process", "instructions basis", "- not_reached|");
}

static struct recording_writer *start_notes_only(void)
{
    struct recording_writer *writer = sample_start_empty(bursts, 1, false, true);

    put(writer, CONTEXT(.id = 10, .entries = 3, .cycles = 2000), 0, 0);
    recording_add_ticks(writer, &(struct recording_ticks){1, 10, 0, TICK_DORMANT, 1, 1, .count = 75});
    recording_add_ticks(writer, &(struct recording_ticks){1, 10, 0, TICK_DORMANT, 1, 2, .count = 25});
    return writer;
}

TEST(without_twins_or_a_pmu_there_is_only_time)
{
    sample_finish(start_notes_only());
    expect_rows("region", "entries time_ns time_share instructions basis exact",
                "3 1000 1 - not_counted no|");
    expect_rows("function", "function time_share instructions", "scale 1 -|");
    expect_rows("block", "block time_share executions", "scale+0x1 0.75 -|scale+0x9 0.25 -|");
    expect_rows("line", "time_share bytes", "1 -|");
    expect_notice("region", "Counts are not to be had");
}

TEST(without_twins_retired_instructions_give_executions)
{
    struct recording_writer *writer = start_notes_only();

    recording_put_event(writer, &(struct recording_event){1, "instructions", 30, true});
    recording_add_ticks(writer, &(struct recording_ticks){1, 10, 1, TICK_DORMANT, 1, 1, .count = 100});
    sample_finish(writer);
    expect_rows("block", "executions instructions instructions_error bytes", "1000 3000 588 16000|- - - -|");
    expect_rows("op", "op instructions", "mov 2000|jnz 1000|");
    expect_rows("region", "instructions basis", "3000 estimated|");
    expect_rows("function", "calls", "-|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_first_execution_is_added_and_not_scaled),
        SCRATCH_TEST(without_a_sample_the_error_is_unknown),
        SCRATCH_TEST(threads_with_few_samples_are_pooled_and_others_are_not),
        SCRATCH_TEST(short_regions_in_bursts_are_scaled_by_entries),
        SCRATCH_TEST(time_does_not_overrule_entries_that_contradict_it),
        SCRATCH_TEST(a_few_short_executions_are_scaled_by_entries_whatever_their_time),
        SCRATCH_TEST(long_regions_are_scaled_by_cycles_and_the_slowdown),
        SCRATCH_TEST(an_increment_costs_more_the_more_counters_are_busy),
        SCRATCH_TEST(chance_cancels_over_many_loops),
        SCRATCH_TEST(an_unrolled_loop_only_widens_the_interval),
        SCRATCH_TEST(a_long_sleep_is_not_taken_for_work),
        SCRATCH_TEST(retired_instructions_take_the_place_of_cycles),
        SCRATCH_TEST(what_no_burst_reached_has_no_counts),
        SCRATCH_TEST(a_thread_that_few_bursts_saw_has_no_interval),
        SCRATCH_TEST(counts_left_from_an_earlier_recording_are_not_a_sample),
        SCRATCH_TEST(without_twins_or_a_pmu_there_is_only_time),
        SCRATCH_TEST(without_twins_retired_instructions_give_executions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
