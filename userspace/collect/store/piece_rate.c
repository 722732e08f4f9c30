#include "collect/store/piece_rate.h"

#include "base/units.h"

#include <glib.h>

/* Few programs run faster than this, so there is at least one timed cut in each interval. */
#define INSTRUCTIONS_PER_NS 10
#define SHORTEST_SPACING NS_PER_MS
#define USUAL_SPACING (100 * NS_PER_MS)
/* Timed cuts take at most this fraction of a processor: with --interval, and without. */
#define ASKED_SHARE 10
#define UNASKED_SHARE 1000
/*
 * Without --interval, the spacing is also at least this fraction of the file's age. A day then has some 8,000
 * cuts.
 */
#define UNASKED_AGE_SHARE 1000

static uint64_t wanted_spacing(const struct piece_rate *rate)
{
    return rate->was_asked_for ? MAX(rate->interval / INSTRUCTIONS_PER_NS, SHORTEST_SPACING) : USUAL_SPACING;
}

static uint64_t spacing_for_rings(const struct piece_rate *rate)
{
    return MIN(wanted_spacing(rate), USUAL_SPACING);
}

struct piece_rate piece_rate_start(uint64_t interval, bool was_asked_for)
{
    struct piece_rate rate = {.interval = interval, .was_asked_for = was_asked_for};

    rate.spacing_ns = spacing_for_rings(&rate);
    return rate;
}

bool piece_rate_is_due(const struct piece_rate *rate, uint64_t time_ns)
{
    return time_ns + rate->spacing_ns / 2 >= rate->next_timed_cut_ns;
}

uint64_t piece_rate_affordable_spacing(const struct piece_rate *rate, uint64_t cost_ns)
{
    return cost_ns * (rate->was_asked_for ? ASKED_SHARE : UNASKED_SHARE);
}

void piece_rate_adapt(struct piece_rate *rate, struct cut_outcome outcome, uint64_t file_age_ns,
                      uint64_t time_ns)
{
    uint64_t affordable = MAX(piece_rate_affordable_spacing(rate, outcome.cost_ns),
                              rate->was_asked_for ? 0 : file_age_ns / UNASKED_AGE_SHARE);

    if (outcome.was_timed) {
        rate->spacing_ns = MAX(wanted_spacing(rate), affordable);
        rate->next_timed_cut_ns = time_ns + rate->spacing_ns;
    }
    if (outcome.has_rings)
        rate->spacing_ns = spacing_for_rings(rate);
}
