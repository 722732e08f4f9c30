#include "collect/cadence.h"

/* Few programs run faster, so an interval takes at least one tick. */
#define INSTRUCTIONS_PER_NS 10
#define SHORTEST_SPACING NS_PER_MS
#define USUAL_SPACING (100 * NS_PER_MS)
/* Ticks take at most one part in so many of a processor: if intervals were asked for, and if not. */
#define ASKED_SHARE 10
#define UNASKED_SHARE 1000
/* Unasked, they get rarer with time, so that a day's recording has about 8,000. */
#define UNASKED_TICKS 1000

static uint64_t wanted_spacing(const struct cadence *cadence)
{
    return cadence->was_asked_for ? MAX(cadence->interval / INSTRUCTIONS_PER_NS, SHORTEST_SPACING)
                                  : USUAL_SPACING;
}

struct cadence cadence_start(uint64_t interval, bool was_asked_for)
{
    struct cadence cadence = {.interval = interval, .was_asked_for = was_asked_for};

    cadence.spacing_ns = MIN(wanted_spacing(&cadence), USUAL_SPACING);
    return cadence;
}

bool cadence_is_tick(const struct cadence *cadence)
{
    return now_ns() + cadence->spacing_ns / 2 >= cadence->next_tick_ns;
}

uint64_t cadence_affordable(const struct cadence *cadence, uint64_t cost_ns)
{
    return cost_ns * (cadence->was_asked_for ? ASKED_SHARE : UNASKED_SHARE);
}

void cadence_adapt(struct cadence *cadence, bool was_tick, bool has_rings, uint64_t cost_ns,
                   uint64_t elapsed_ns)
{
    uint64_t wanted = wanted_spacing(cadence);
    uint64_t affordable =
        MAX(cadence_affordable(cadence, cost_ns), cadence->was_asked_for ? 0 : elapsed_ns / UNASKED_TICKS);

    if (was_tick) {
        cadence->spacing_ns = MAX(wanted, affordable);
        cadence->next_tick_ns = now_ns() + cadence->spacing_ns;
    }
    if (has_rings)
        cadence->spacing_ns = MIN(wanted, USUAL_SPACING);
}
