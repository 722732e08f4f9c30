#include "collect/kernel/multiplexing.h"

#include "base/units.h"

/*
 * The kernel rotates events every few milliseconds, so one may well miss a round that is shorter than this.
 */
#define LONGEST_WAIT_FOR_COUNTER (100 * NS_PER_MS)

/* Ticks do not say on which processor they fell, so each processor weighs as much as it counted. */
void multiplexing_add(struct multiplexing *event, struct event_reading before, struct event_reading after)
{
    uint64_t enabled_ns = after.enabled_ns - before.enabled_ns;
    uint64_t running_ns = after.running_ns - before.running_ns;
    double counted = (double)(after.value - before.value);

    if (running_ns == 0) {
        event->was_starved |= enabled_ns >= LONGEST_WAIT_FOR_COUNTER;
        return;
    }
    event->counted += counted;
    event->estimated += running_ns < enabled_ns ? counted * (double)enabled_ns / (double)running_ns : counted;
}

bool multiplexing_took_place(const struct multiplexing *event)
{
    return event->estimated > event->counted;
}

/* Most blocks have a single tick, which rounding would bring back to 1. So the remainder is carried on. */
uint64_t multiplexing_scale(struct multiplexing *event, uint64_t ticks)
{
    if (!multiplexing_took_place(event))
        return ticks;
    double exact = (double)ticks * event->estimated / event->counted + event->carry;
    uint64_t scaled = (uint64_t)(exact + 0.5);

    event->carry = exact - (double)scaled;
    return scaled;
}

void multiplexing_start_round(struct multiplexing *event)
{
    *event = (struct multiplexing){.carry = event->carry};
}
