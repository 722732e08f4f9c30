/* Sums for the places that a run of functions touches, so that each place goes to its rows only once. */
#pragma once

#include "analysis/counts/plan.h"

#include <string.h>

/* Few enough to stay in the cache. */
#define PLACE_SUMS_CAPACITY 512

/* Only one may hold sums at a time. */
struct place_sums {
    void *sums; /* room for PLACE_SUMS_CAPACITY of `size` bytes */
    size_t size;
    void (*deliver)(void *context, const struct place *place, const void *sum);
    void *context;
    uint32_t count;
    struct place *places[PLACE_SUMS_CAPACITY];
};

static inline void place_sums_flush(struct place_sums *place_sums)
{
    for (uint32_t i = 0; i < place_sums->count; i++) {
        place_sums->deliver(place_sums->context, place_sums->places[i],
                            (char *)place_sums->sums + i * place_sums->size);
        place_sums->places[i]->sum_number = 0;
    }
    place_sums->count = 0;
}

/* Starts at zero, and lasts until the next call. */
static inline void *place_sums_get(struct place_sums *place_sums, struct place *place)
{
    if (!place->sum_number) {
        if (place_sums->count == PLACE_SUMS_CAPACITY)
            place_sums_flush(place_sums);
        memset((char *)place_sums->sums + place_sums->count * place_sums->size, 0, place_sums->size);
        place_sums->places[place_sums->count++] = place;
        place->sum_number = place_sums->count;
    }
    return (char *)place_sums->sums + (place->sum_number - 1) * place_sums->size;
}
