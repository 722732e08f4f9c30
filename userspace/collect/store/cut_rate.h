/* How often the store cuts pieces: as often as the intervals need, and the collector can afford. */
#pragma once

#include "collect/system/moment.h"

#include <stdbool.h>

struct cut_rate {
    uint64_t interval; /* in instructions */
    bool was_asked_for;
    uint64_t next_tick_ns;
    uint64_t spacing_ns; /* of the rounds that cut */
};

struct cut_rate cut_rate_start(uint64_t interval, bool was_asked_for);
bool cut_rate_is_tick(const struct cut_rate *cut_rate);
/* After each round that cut. `cost_ns` is its processor time. */
void cut_rate_adapt(struct cut_rate *cut_rate, bool was_tick, bool has_rings, uint64_t cost_ns,
                    uint64_t elapsed_ns);
/* The shortest spacing at which ticks of this cost keep to their share of a processor. */
uint64_t cut_rate_affordable(const struct cut_rate *cut_rate, uint64_t cost_ns);
