#include "analysis/simpoint/projection.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(DIMENSIONS <= 32, "each takes a bit of one word");

void projection_add(struct projected_vector *projection, uint32_t seed, uint64_t id, float share)
{
    uint32_t signs = (uint32_t)XXH3_64bits_withSeed(&id, sizeof id, seed);

#pragma unroll
    for (int i = 0; i < DIMENSIONS; i++)
        projection->at[i] += signs & (1U << i) ? share : -share;
}
