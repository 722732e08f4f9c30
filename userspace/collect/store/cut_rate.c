#include "collect/store/cut_rate.h"

/* Few programs run faster, so an interval takes at least one tick. */
#define INSTRUCTIONS_PER_NS 10
#define SHORTEST_SPACING NS_PER_MS
#define USUAL_SPACING (100 * NS_PER_MS)
/* Ticks take at most one part in so many of a processor: if intervals were asked for, and if not. */
#define ASKED_SHARE 10
#define UNASKED_SHARE 1000
/* Unasked, they get rarer with time, so that a day's recording has about 8,000. */
#define UNASKED_TICKS 1000

static uint64_t wanted_spacing(const struct cut_rate *cut_rate)
{
    return cut_rate->was_asked_for ? MAX(cut_rate->interval / INSTRUCTIONS_PER_NS, SHORTEST_SPACING)
                                   : USUAL_SPACING;
}

struct cut_rate cut_rate_start(uint64_t interval, bool was_asked_for)
{
    struct cut_rate cut_rate = {.interval = interval, .was_asked_for = was_asked_for};

    cut_rate.spacing_ns = MIN(wanted_spacing(&cut_rate), USUAL_SPACING);
    return cut_rate;
}

bool cut_rate_is_tick(const struct cut_rate *cut_rate)
{
    return now_ns() + cut_rate->spacing_ns / 2 >= cut_rate->next_tick_ns;
}

uint64_t cut_rate_affordable(const struct cut_rate *cut_rate, uint64_t cost_ns)
{
    return cost_ns * (cut_rate->was_asked_for ? ASKED_SHARE : UNASKED_SHARE);
}

void cut_rate_adapt(struct cut_rate *cut_rate, bool was_tick, bool has_rings, uint64_t cost_ns,
                    uint64_t elapsed_ns)
{
    uint64_t wanted = wanted_spacing(cut_rate);
    uint64_t affordable =
        MAX(cut_rate_affordable(cut_rate, cost_ns), cut_rate->was_asked_for ? 0 : elapsed_ns / UNASKED_TICKS);

    if (was_tick) {
        cut_rate->spacing_ns = MAX(wanted, affordable);
        cut_rate->next_tick_ns = now_ns() + cut_rate->spacing_ns;
    }
    if (has_rings)
        cut_rate->spacing_ns = MIN(wanted, USUAL_SPACING);
}
