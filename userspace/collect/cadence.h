/* How often the store cuts pieces: as often as the intervals need, and the collector can afford. */
#pragma once

#include "collect/moment.h"

#include <stdbool.h>

struct cadence {
    uint64_t interval; /* in instructions */
    bool was_asked_for;
    uint64_t next_tick_ns;
    uint64_t spacing_ns; /* of the rounds that cut */
};

struct cadence cadence_start(uint64_t interval, bool was_asked_for);
bool cadence_is_tick(const struct cadence *cadence);
/* After each round that cut. `cost_ns` is its processor time. */
void cadence_adapt(struct cadence *cadence, bool was_tick, bool has_rings, uint64_t cost_ns,
                   uint64_t elapsed_ns);
/* The shortest spacing at which ticks of this cost keep to their share of a processor. */
uint64_t cadence_affordable(const struct cadence *cadence, uint64_t cost_ns);
