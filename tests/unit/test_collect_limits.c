/* What a process may cost, and how often the store cuts pieces and begins a new file. */
#include "collect/limits/main_thread_throttle.h"
#include "collect/limits/store_budget.h"
#include "collect/store/piece_rate.h"
#include "collect/store/rotation.h"
#include "collect/system/descriptor.h"
#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (1024 * MIB)
#define HOUR (3600 * NS_PER_SECOND)

TEST(a_budget_grows_with_the_memory_of_the_arena_and_not_with_its_size)
{
    g_auto(Descriptor) arena = memfd_create("sparse", 0);
    struct process_budget budget = {0};

    assert_int_equal(ftruncate(arena, 1024 * GIB), 0);
    budget_begin_slice(&budget, BUDGET_COUNTS, arena, HOUR);
    assert_null(budget_check(&budget, 128 * MIB));
    assert_string_equal(budget_check(&budget, 128 * MIB + 1), "it took too much of the collector's memory");

    assert_int_equal(posix_fallocate(arena, 0, 2 * MIB), 0);
    budget_begin_slice(&budget, BUDGET_COUNTS, arena, HOUR);
    assert_null(budget_check(&budget, 134 * MIB));
    assert_non_null(budget_check(&budget, 134 * MIB + 1));

    /* What the arena once took still counts after it has been emptied. */
    assert_int_equal(ftruncate(arena, 0), 0);
    budget_begin_slice(&budget, BUDGET_COUNTS, arena, HOUR);
    assert_null(budget_check(&budget, 134 * MIB));
}

TEST(each_purpose_has_its_own_limits)
{
    struct process_budget budget = {.is_retired = true, .retired_ns[BUDGET_TARGETS] = 3 * NS_PER_SECOND};

    budget_begin_slice(&budget, BUDGET_COUNTS, -1, HOUR);
    assert_null(budget_check(&budget, 0));
    budget_change_purpose(&budget, BUDGET_TARGETS);
    assert_string_equal(budget_check(&budget, 0), "reading it took too long");
    budget_end_slice(&budget, 9 * GIB);

    budget_begin_slice(&budget, BUDGET_INTERVALS, -1, HOUR);
    assert_string_equal(budget_check(&budget, 0), "it took too much room in the recording");
    budget_change_purpose(&budget, BUDGET_COUNTS);
    assert_null(budget_check(&budget, 0));
}

/* The slices are made to look 3 s long by moving their starts back. */
TEST(the_times_of_slices_add_up_only_once_a_process_is_retired)
{
    for (int is_retired = 0; is_retired <= 1; is_retired++) {
        struct process_budget budget = {.is_retired = is_retired};

        budget_begin_slice(&budget, BUDGET_COUNTS, -1, HOUR);
        assert_false(budget_slice_is_over(&budget));
        budget.purpose_start_ns -= 3 * NS_PER_SECOND;
        assert_non_null(budget_check(&budget, 0));
        budget_end_slice(&budget, 0);

        budget_begin_slice(&budget, BUDGET_COUNTS, -1, 0);
        assert_true(budget_slice_is_over(&budget));
        assert_int_equal(budget_check(&budget, 0) != NULL, is_retired);
    }
}

TEST(only_slow_or_large_symbols_use_up_their_budget)
{
    struct process_budget slow = {0};
    struct process_budget large = {0};

    for (int file = 0; file < 1000; file++)
        budget_charge_symbols(&slow, 20 * NS_PER_MS, 1000);
    budget_charge_symbols(&slow, 5019 * NS_PER_MS, 0);
    assert_true(budget_allows_symbols(&slow));
    budget_charge_symbols(&slow, 21 * NS_PER_MS, 0);
    assert_false(budget_allows_symbols(&slow));

    budget_charge_symbols(&large, 0, 512 * MIB - 1);
    assert_true(budget_allows_symbols(&large));
    budget_charge_symbols(&large, 0, 1);
    assert_false(budget_allows_symbols(&large));
}

TEST(a_throttle_stops_reads_once_their_debt_is_past_the_credit)
{
    struct throttle throttle = {0};

    assert_true(throttle_allows(&throttle));
    /* Half a second makes a debt of 2.5 s, and the credit is 5 s. */
    throttle_charge(&throttle, throttle_start() - NS_PER_SECOND / 2);
    assert_true(throttle_allows(&throttle));

    uint64_t paid_at_ns = throttle.paid_at_ns;
    throttle_charge(&throttle, throttle_start() - HOUR);
    assert_true(throttle.paid_at_ns >= paid_at_ns + 5 * HOUR);
    assert_false(throttle_allows(&throttle));
}

static struct cut_outcome timed_cut(uint64_t cost_ns)
{
    return (struct cut_outcome){.was_timed = true, .cost_ns = cost_ns};
}

TEST(cuts_that_were_asked_for_follow_the_interval_while_they_are_cheap)
{
    struct piece_rate rate = piece_rate_start(200000000, true);

    assert_int_equal(rate.spacing_ns, 20 * NS_PER_MS);
    assert_true(piece_rate_is_due(&rate, 0));
    piece_rate_adapt(&rate, timed_cut(NS_PER_MS), HOUR, 1000 * NS_PER_MS);
    assert_int_equal(rate.spacing_ns, 20 * NS_PER_MS);
    assert_false(piece_rate_is_due(&rate, 1009 * NS_PER_MS));
    assert_true(piece_rate_is_due(&rate, 1010 * NS_PER_MS));

    piece_rate_adapt(&rate, timed_cut(7 * NS_PER_MS), HOUR, 2000 * NS_PER_MS);
    assert_int_equal(rate.spacing_ns, 70 * NS_PER_MS);
    assert_int_equal(piece_rate_start(1000, true).spacing_ns, NS_PER_MS);
}

TEST(other_cuts_get_rarer_with_their_cost_and_with_the_age_of_the_file)
{
    struct piece_rate rate = piece_rate_start(100000000, false);

    assert_int_equal(rate.spacing_ns, 100 * NS_PER_MS);
    piece_rate_adapt(&rate, timed_cut(NS_PER_MS), NS_PER_SECOND, 0);
    assert_int_equal(rate.spacing_ns, NS_PER_SECOND);
    piece_rate_adapt(&rate, timed_cut(NS_PER_MS), HOUR, 0);
    assert_int_equal(rate.spacing_ns, 3600 * NS_PER_MS);
}

TEST(rings_are_emptied_often_however_rare_timed_cuts_are)
{
    struct piece_rate rate = piece_rate_start(100000000, false);

    piece_rate_adapt(&rate, (struct cut_outcome){.was_timed = true, .has_rings = true}, HOUR, 0);
    assert_int_equal(rate.spacing_ns, 100 * NS_PER_MS);
    assert_false(piece_rate_is_due(&rate, 3500 * NS_PER_MS));
    assert_true(piece_rate_is_due(&rate, 3550 * NS_PER_MS));
}

TEST(a_single_file_is_full_when_two_more_rounds_would_not_fit)
{
    struct rotation rotation = {.max_size = 8000};

    rotation_note_size(&rotation, 1000, true);
    rotation_note_size(&rotation, 3000, false);
    assert_int_equal(rotation_room_needed(&rotation), 7000);
    /* A module is stored only once, so its size is no forecast. */
    rotation_note_size(&rotation, 4000, true);
    assert_int_equal(rotation_room_needed(&rotation), 8000);
    assert_false(rotation_is_full(&rotation));
    rotation_note_size(&rotation, 5600, false);
    assert_int_equal(rotation_room_needed(&rotation), 8800);
    assert_true(rotation_is_full(&rotation));
    assert_false(rotation_is_due(&rotation, &(struct recording_info){.duration_ns = HOUR}));
}

static bool is_due_at(const struct rotation *rotation, uint64_t time_ns)
{
    return rotation_is_due(rotation, &(struct recording_info){.duration_ns = time_ns});
}

TEST(a_file_ends_after_its_period_or_when_it_has_grown)
{
    struct rotation rotation = {.period_ns = 100, .max_size = 80000};

    assert_false(is_due_at(&rotation, 100)); /* it has no counts yet */
    rotation_note_size(&rotation, 1000, true);
    assert_false(is_due_at(&rotation, 99));
    assert_true(is_due_at(&rotation, 100));

    rotation_advance(&rotation, &(struct recording_info){.duration_ns = 105});
    rotation_note_size(&rotation, 2000, true);
    assert_true(is_due_at(&rotation, 205));
    rotation_note_size(&rotation, 11999, false);
    assert_false(is_due_at(&rotation, 204));
    rotation_note_size(&rotation, 12000, false);
    assert_true(is_due_at(&rotation, 106));
    assert_false(rotation_is_full(&rotation));

    /* Rotating cannot help if a new file is too large from its start. */
    rotation_advance(&rotation, &(struct recording_info){.duration_ns = 106});
    rotation_note_size(&rotation, 80001, true);
    assert_true(rotation_is_full(&rotation));
    assert_false(is_due_at(&rotation, 1000));
}

TEST(a_later_file_describes_only_its_own_time)
{
    struct rotation rotation = {.period_ns = 4 * NS_PER_SECOND};
    struct recording_info whole = {.started_us = 50, .duration_ns = 4 * NS_PER_SECOND, .burst_share = 0.5};

    rotation_advance(&rotation, &whole);
    /* There were 2 s of bursts in the first file, and there are 3 s in all. */
    whole.duration_ns = 8 * NS_PER_SECOND;
    whole.burst_share = 0.375;

    struct recording_info info = rotation_describe(&rotation, &whole);
    assert_int_equal(info.started_us, 4000050);
    assert_int_equal(info.duration_ns, 4 * NS_PER_SECOND);
    assert_float_equal(info.burst_share, 0.25, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_budget_grows_with_the_memory_of_the_arena_and_not_with_its_size),
        cmocka_unit_test(each_purpose_has_its_own_limits),
        cmocka_unit_test(the_times_of_slices_add_up_only_once_a_process_is_retired),
        cmocka_unit_test(only_slow_or_large_symbols_use_up_their_budget),
        cmocka_unit_test(a_throttle_stops_reads_once_their_debt_is_past_the_credit),
        cmocka_unit_test(cuts_that_were_asked_for_follow_the_interval_while_they_are_cheap),
        cmocka_unit_test(other_cuts_get_rarer_with_their_cost_and_with_the_age_of_the_file),
        cmocka_unit_test(rings_are_emptied_often_however_rare_timed_cuts_are),
        cmocka_unit_test(a_single_file_is_full_when_two_more_rounds_would_not_fit),
        cmocka_unit_test(a_file_ends_after_its_period_or_when_it_has_grown),
        cmocka_unit_test(a_later_file_describes_only_its_own_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
