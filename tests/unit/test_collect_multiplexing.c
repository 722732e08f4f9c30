/* Scaling the ticks of events that share the hardware counters. */
#include "base/units.h"
#include "collect/kernel/multiplexing.h"
#include "fixture.h"

static void add_second(struct multiplexing *event, uint64_t value, uint64_t running_ms)
{
    struct event_reading before = {5000, 7 * NS_PER_SECOND, 3 * NS_PER_SECOND};
    struct event_reading after = {before.value + value, before.enabled_ns + NS_PER_SECOND,
                                  before.running_ns + running_ms * NS_PER_MS};

    multiplexing_add(event, before, after);
}

TEST(event_with_its_own_counter_is_not_scaled)
{
    struct multiplexing event = {0};

    add_second(&event, 123456789, 1000);
    add_second(&event, 0, 1000);
    assert_false(multiplexing_took_place(&event));
    assert_int_equal(multiplexing_scale(&event, 77), 77);
}

TEST(each_round_has_its_own_scale)
{
    struct multiplexing event = {0};

    add_second(&event, 1000, 250);
    assert_true(multiplexing_took_place(&event));
    assert_int_equal(multiplexing_scale(&event, 10), 40);
    multiplexing_start_round(&event);
    add_second(&event, 1000, 500);
    assert_int_equal(multiplexing_scale(&event, 10), 20);
}

TEST(processors_weigh_as_much_as_they_counted)
{
    struct multiplexing event = {0};

    add_second(&event, 900, 500);
    add_second(&event, 100, 1000);
    add_second(&event, 0, 10);
    assert_int_equal(multiplexing_scale(&event, 100), 190);
}

TEST(single_ticks_add_up_to_the_scaled_total)
{
    struct multiplexing event = {0};
    uint64_t total = 0;

    for (int round = 0; round < 1000; round++) {
        add_second(&event, 1000, 800);
        total += multiplexing_scale(&event, 1);
        multiplexing_start_round(&event);
    }
    assert_int_equal(total, 1250);
}

TEST(event_without_a_counter_is_starved)
{
    struct multiplexing event = {0};

    multiplexing_add(&event, (struct event_reading){0}, (struct event_reading){.enabled_ns = NS_PER_MS});
    assert_false(event.was_starved);
    add_second(&event, 0, 0);
    assert_true(event.was_starved);
    assert_int_equal(multiplexing_scale(&event, 3), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(event_with_its_own_counter_is_not_scaled),
        cmocka_unit_test(each_round_has_its_own_scale),
        cmocka_unit_test(processors_weigh_as_much_as_they_counted),
        cmocka_unit_test(single_ticks_add_up_to_the_scaled_total),
        cmocka_unit_test(event_without_a_counter_is_starved),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
