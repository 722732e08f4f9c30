/* Sums for the places that a run of functions touches, so that each place goes to its rows only once. */
#pragma once

#include "analysis/counts/plan.h"

#include <string.h>

/* Few enough to stay in the cache. */
#define PENDING_PLACES 512

/* Only one may hold sums at a time. */
struct pending {
    void *sums; /* room for PENDING_PLACES of `size` bytes */
    size_t size;
    void (*deliver)(void *context, const struct place *place, const void *sum);
    void *context;
    uint32_t count;
    struct place *places[PENDING_PLACES];
};

static inline void pending_flush(struct pending *pending)
{
    for (uint32_t i = 0; i < pending->count; i++) {
        pending->deliver(pending->context, pending->places[i], (char *)pending->sums + i * pending->size);
        pending->places[i]->pending = 0;
    }
    pending->count = 0;
}

/* Starts at zero, and lasts until the next call. */
static inline void *pending_sum(struct pending *pending, struct place *place)
{
    if (!place->pending) {
        if (pending->count == PENDING_PLACES)
            pending_flush(pending);
        memset((char *)pending->sums + pending->count * pending->size, 0, pending->size);
        pending->places[pending->count++] = place;
        place->pending = pending->count;
    }
    return (char *)pending->sums + (place->pending - 1) * pending->size;
}
