/*
 * Random projection, which reduces a basic block vector of any length to a few coordinates and roughly keeps
 * the distances between vectors. Each block id stands for a random direction, with +1 or -1 in every
 * coordinate.
 */
#pragma once

#include <stdint.h>

#define DIMENSIONS 32

struct projected_vector {
    float at[DIMENSIONS];
};

/* Adds `share` times a block's direction. That is a hash of its id and the seed, so no matrix is stored. */
void projection_add(struct projected_vector *projection, uint32_t seed, uint64_t id, float share);

/* The squared Euclidean distance. */
static inline float projection_distance(const struct projected_vector *a, const struct projected_vector *b)
{
#pragma clang fp reassociate(on)
    float sum = 0;

    for (int i = 0; i < DIMENSIONS; i++)
        sum += (a->at[i] - b->at[i]) * (a->at[i] - b->at[i]);
    return sum;
}
