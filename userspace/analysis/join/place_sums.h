/*
 * A small buffer of sums by place, between the plans and the rows.
 *
 * Adding to a row means a hash lookup and a pass over all quantities, for every owner in a chain. Many
 * contributions in succession go to the same few places, so they are summed here first, and each place's sum
 * is delivered once: when the buffer is full, or when it is flushed. The caller chooses the type of a sum.
 */
#pragma once

#include "analysis/counts/plan.h"

#include <string.h>

/* Few enough that the sums stay in the processor's cache. */
#define PLACE_SUMS_CAPACITY 512

/*
 * A place's `sum_number` is its position here plus 1, or 0 if it has no sum. So only one of these buffers may
 * hold sums at a time.
 */
struct place_sums {
    void *sums; /* room for PLACE_SUMS_CAPACITY sums of `size` bytes each */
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

/* Returns the place's sum, which starts as zeros. The pointer is valid until the next call. */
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
