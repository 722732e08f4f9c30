/* Sampled mode's cost model, and the timer that follows it. */
#include "base/units.h"
#include "collect/control/burst_timer.h"
#include "fixture.h"

#define BUDGET 0.01

static struct usage usage_with(uint64_t entries)
{
    return (struct usage){.cpu_ns = 10 * NS_PER_SECOND, .entries = entries, .has_twins = true};
}

static double share_with(uint64_t entries)
{
    struct usage usage = usage_with(entries);

    return budget_burst_share(BUDGET, &usage);
}

TEST(bursts_get_what_the_markers_leave)
{
    assert_true(share_with(0) > share_with(1000000));
    assert_true(share_with(1000000) > share_with(2000000));
    for (uint64_t entries = 0; entries <= 2000000; entries += 500000) {
        struct usage usage = usage_with(entries);

        assert_true(usage_overhead(&usage, share_with(entries)) <= BUDGET);
    }
}

TEST(bursts_go_on_when_the_markers_take_the_whole_budget)
{
    struct usage usage = usage_with(100000000);

    assert_true(usage_fixed_overhead(&usage) > BUDGET);
    assert_true(share_with(usage.entries) > 0);
    assert_true(share_with(usage.entries) == share_with(10 * usage.entries));
}

TEST(bursts_take_at_most_half_the_time)
{
    assert_true(budget_burst_share(1, &(struct usage){0}) == 0.5);
}

TEST(the_overhead_is_bounded_whatever_the_cpu_time)
{
    assert_true(usage_fixed_overhead(&(struct usage){0}) == 0);
    assert_true(usage_fixed_overhead(&(struct usage){.entries = 1}) < 0.001);
    assert_true(usage_fixed_overhead(&(struct usage){.cpu_ns = 1, .interrupts = 1000000}) <= 1);
}

TEST(bursts_cost_nothing_without_twins)
{
    assert_true(usage_overhead(&(struct usage){.cpu_ns = NS_PER_SECOND}, 0.5) == 0);
}

TEST(a_small_budget_slows_the_clock_to_an_odd_rate)
{
    assert_int_equal(budget_tick_hz(BUDGET, 99), 99);
    assert_int_equal(budget_tick_hz(0.00082, 99), 21);
    assert_int_equal(budget_tick_hz(1e-9, 99), 1);
}

/* The queue cannot hold NULL, so each number goes in plus 1. */
static void note_burst(void *queue, uint32_t burst)
{
    g_async_queue_push(queue, GUINT_TO_POINTER(burst + 1));
}

TEST(bursts_are_numbered_and_each_ends_before_the_next)
{
    g_autoptr(GAsyncQueue) calls = g_async_queue_new();
    struct burst_timer *timer = burst_timer_new(1, note_burst, calls);

    for (uint32_t burst = 1; burst <= 5; burst++) {
        assert_int_equal(GPOINTER_TO_UINT(g_async_queue_pop(calls)) - 1, burst);
        assert_int_equal(GPOINTER_TO_UINT(g_async_queue_pop(calls)) - 1, 0);
    }
    burst_timer_stop(timer);
    double share = burst_timer_burst_share(timer);

    assert_true(share > 0 && share < 1);
    g_usleep(1000);
    assert_true(burst_timer_burst_share(timer) == share);
    burst_timer_free(timer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bursts_get_what_the_markers_leave),
        cmocka_unit_test(bursts_go_on_when_the_markers_take_the_whole_budget),
        cmocka_unit_test(bursts_take_at_most_half_the_time),
        cmocka_unit_test(the_overhead_is_bounded_whatever_the_cpu_time),
        cmocka_unit_test(bursts_cost_nothing_without_twins),
        cmocka_unit_test(a_small_budget_slows_the_clock_to_an_odd_rate),
        cmocka_unit_test(bursts_are_numbered_and_each_ends_before_the_next),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
