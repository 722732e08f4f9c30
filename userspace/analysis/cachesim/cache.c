#include "analysis/cachesim/cache.h"

#include <string.h>
#include <sys/mman.h>

#define HOST_LINE 64
#define HOST_HUGE_PAGE (2 << 20)
/*
 * Padding between the ways. Without it, the entries of one set would all fall into one set of the host's
 * cache.
 */
#define STAGGER (HOST_LINE / sizeof(struct cache_entry))

/* A large cache gets huge pages. Its entries are used at random, and would keep missing in the host's TLB. */
static void *allocate(size_t bytes)
{
    size_t unit = bytes < HOST_HUGE_PAGE ? HOST_LINE : HOST_HUGE_PAGE, units = (bytes + unit - 1) / unit;
    void *memory = g_aligned_alloc(units, unit, unit);

    if (unit == HOST_HUGE_PAGE)
        madvise(memory, units * unit, MADV_HUGEPAGE);
    return memory;
}

static int8_t *rank_at(struct way_group *groups, uint32_t way)
{
    return (int8_t *)&groups[way / GROUP_WAYS].ranks + way % GROUP_WAYS;
}

struct cache cache_new(const struct cache_config *model, enum cache_level level)
{
    const struct cache_shape *shape = &model->levels[level];
    uint64_t entries = cache_config_entries(model, level);

    if (!entries)
        return (struct cache){0};

    struct cache cache = {
        .sets = entries / shape->ways,
        .stride = entries / shape->ways + STAGGER,
        .ways = shape->ways,
        .groups_per_set = (shape->ways + GROUP_WAYS - 1) / GROUP_WAYS,
        .policy = shape->policy,
    };
    size_t group_bytes = cache.sets * cache.groups_per_set * sizeof *cache.groups;

    cache.groups =
        memset(allocate(group_bytes + cache_entry_count(&cache) * sizeof *cache.entries), 0, group_bytes);
    cache.entries = (struct cache_entry *)((char *)cache.groups + group_bytes);
    for (uint64_t i = 0; i < cache_entry_count(&cache); i++)
        cache.entries[i] = (struct cache_entry){TAG_EMPTY, 0};
    for (uint64_t set = 0; set < cache.sets; set++) {
        for (uint32_t way = 0; way < cache.groups_per_set * GROUP_WAYS; way++)
            *rank_at(cache.groups + set * cache.groups_per_set, way) =
                (int8_t)(way < cache.ways ? way : INT8_MAX);
    }
    return cache;
}

void cache_clear(struct cache *cache)
{
    g_aligned_free(cache->groups);
}

uint64_t cache_random_way(struct cache *cache)
{
    cache->random = cache->random * 6364136223846793005 + 1442695040888963407;
    return (cache->random >> 32) * cache->ways >> 32;
}

void cache_drop(const struct cache *cache, struct cache_lookup found)
{
    int8_t *own = rank_at(found.groups, found.way);

    for (uint32_t way = 0; way < cache->ways; way++)
        *rank_at(found.groups, way) -= *rank_at(found.groups, way) > *own;
    *own = (int8_t)(cache->ways - 1);
    *found.entry = (struct cache_entry){TAG_EMPTY, 0};
}
