/* A random projection, which gives a vector of any length a few coordinates and roughly keeps distances. */
#pragma once

#include <stdint.h>

#define DIMENSIONS 32

struct projected_vector {
    float at[DIMENSIONS];
};

/* A block's direction comes from its id and the seed, so there is no matrix to keep. */
void projection_add(struct projected_vector *projection, uint32_t seed, uint64_t id, float share);

/* Squared. */
static inline float projection_distance(const struct projected_vector *a, const struct projected_vector *b)
{
#pragma clang fp reassociate(on)
    float sum = 0;

    for (int i = 0; i < DIMENSIONS; i++)
        sum += (a->at[i] - b->at[i]) * (a->at[i] - b->at[i]);
    return sum;
}
