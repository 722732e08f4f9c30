#include "analysis/cache.h"

#define RANDOM_SEED 0x2545f4914f6cdd1d

struct cache cache_new(const struct cache_model *model, enum cache_level level)
{
    const struct cache_shape *shape = &model->levels[level];
    uint64_t slots = cache_model_slots(model, level);

    if (!slots)
        return (struct cache){0};

    struct cache cache = {
        .tags = g_new(uint64_t, slots + PRINTS_AT_ONCE),
        .ages = g_new0(uint64_t, slots),
        .prints = g_malloc0(slots + PRINTS_AT_ONCE),
        .sets = slots / shape->ways,
        .ways = shape->ways,
        .random = shape->policy == POLICY_RANDOM ? RANDOM_SEED : 0,
    };
    cache.uses = shape->policy == POLICY_LRU ? cache.ages : g_new(uint64_t, slots);
    for (uint64_t i = 0; i < slots + PRINTS_AT_ONCE; i++)
        cache.tags[i] = TAG_EMPTY;
    return cache;
}

void cache_clear(struct cache *cache)
{
    if (cache->uses != cache->ages)
        g_free(cache->uses);
    g_free(cache->tags);
    g_free(cache->ages);
    g_free(cache->prints);
}

/* Without a branch, since the answer cannot be predicted. */
static inline uint64_t find_oldest(const uint64_t *ages, uint32_t ways)
{
    uint64_t oldest = UINT64_MAX;

    for (uint64_t way = 0; way < ways; way++)
        oldest = __builtin_elementwise_min(oldest, ages[way] + way);
    return oldest;
}

uint32_t cache_choose(struct cache *cache, uint64_t line)
{
    uint32_t first = cache_set_of(cache, line);
    const uint64_t *ages = cache->ages + first;
    /* The usual numbers are unrolled. */
    uint64_t oldest = cache->ways == 8    ? find_oldest(ages, 8)
                      : cache->ways == 16 ? find_oldest(ages, 16)
                                          : find_oldest(ages, cache->ways);

    if (G_LIKELY(!cache->random) || oldest < CLOCK_STEP)
        return first + oldest % CLOCK_STEP;
    cache->random = cache->random * 6364136223846793005 + 1442695040888963407;
    return first + (uint32_t)((cache->random >> 32) * cache->ways >> 32);
}
