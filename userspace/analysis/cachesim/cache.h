/*
 * One set-associative cache, or a TLB, built to be simulated quickly. (In this file a set is a cache's set,
 * and the host is the machine that runs the simulation.)
 *
 * An entry is one way of one set. A line stays in its entry until it is replaced, so whoever remembers the
 * entry can confirm a hit with one comparison. Otherwise a lookup compares a one-byte fingerprint of all the
 * set's lines at once, and reads the tags of only those that match.
 *
 * The order of replacement is kept in one of two ways. The lower levels miss often, so they keep a rank for
 * each way, which gives the victim at once. The first levels and the TLB nearly always hit, so under LRU they
 * are "timed": a use only stores the time in the entry, and a miss has to search for the oldest.
 */
#pragma once

#include "analysis/cachesim/cache_config.h"
#include "arch/byte_vector.h"

/* A tag is the line's number, shifted left to make room for this bit. */
#define TAG_DIRTY UINT64_C(1)
#define TAG_EMPTY (~TAG_DIRTY)
/*
 * The clock advances by this much, so that a way's number can be added to a time without changing the order.
 */
#define CLOCK_STEP CACHE_MAX_WAYS
#define GROUP_WAYS BYTE_VECTOR_SIZE
#define CACHE_INLINE static inline __attribute__((always_inline))

struct cache_entry {
    uint64_t tag;  /* see tag_of() */
    uint64_t time; /* of its last use, in a timed cache; 0 if it is empty */
};

typedef byte_vector way_bytes;

/* A byte for each of up to GROUP_WAYS ways of a set, so that one vector instruction handles them all. */
struct way_group {
    way_bytes fingerprints; /* hashes of the lines; 0 only in a way that was never filled */
    way_bytes ranks;        /* the highest is replaced first; INT8_MAX beyond the set's ways */
};

struct cache {
    struct cache_entry *entries; /* way by way, so that consecutive lines have consecutive entries */
    struct way_group *groups;    /* set by set */
    uint64_t sets;
    uint64_t stride; /* from a set's entry in one way to its entry in the next */
    uint32_t ways;
    uint32_t groups_per_set;
    enum cache_policy policy;
    uint64_t random; /* the generator's state, for POLICY_RANDOM */
};

/* Where a line is, or would go. */
struct cache_lookup {
    struct cache_entry *entry; /* NULL if it is not there */
    uint64_t way;
    struct cache_entry *set; /* the set's first entry */
    struct way_group *groups;
    uint64_t line;
};

/* If the model lacks that level, the result has NULL `entries` and must not be searched. */
struct cache cache_new(const struct cache_config *model, enum cache_level level);
void cache_clear(struct cache *cache);

/* This includes the padding between the ways, which is always empty. */
static inline uint64_t cache_entry_count(const struct cache *cache)
{
    return cache->stride * cache->ways;
}

static inline uint64_t tag_of(uint64_t line)
{
    return line << 1;
}

static inline uint64_t line_of(uint64_t tag)
{
    return tag >> 1;
}

static inline uint64_t hash_of(uint64_t number, unsigned bits)
{
    return number * 0x9e3779b97f4a7c15 >> (64 - bits);
}

static inline int8_t fingerprint_of(uint64_t line)
{
    return (int8_t)MAX(hash_of(line, 8), 1);
}

/* Returns a bit for each byte that equals `wanted`. */
static inline unsigned ways_equal_to(way_bytes bytes, int8_t wanted)
{
    return byte_vector_bits(bytes == wanted);
}

CACHE_INLINE struct cache_lookup cache_find(const struct cache *cache, uint64_t line)
{
    uint64_t mask = cache->sets - 1;
    uint64_t set = G_LIKELY((cache->sets & mask) == 0) ? line & mask : line % cache->sets;
    struct cache_lookup found = {NULL, 0, cache->entries + set, cache->groups + set * cache->groups_per_set,
                                 line};
    uint64_t group = 0;

    do {
        for (unsigned alike = ways_equal_to(found.groups[group].fingerprints, fingerprint_of(line)); alike;
             alike &= alike - 1) {
            found.way = group * GROUP_WAYS + __builtin_ctz(alike);
            found.entry = &found.set[found.way * cache->stride];
            if (G_LIKELY(line_of(found.entry->tag) == line))
                return found;
        }
    } while (G_UNLIKELY(++group < cache->groups_per_set));
    found.entry = NULL;
    return found;
}

/*
 * Gives the way with this rank the rank 0, so that it is replaced last, and moves those that were below it up
 * by one. A vector comparison gives -1 for true.
 */
CACHE_INLINE void rank_first(const struct cache *cache, struct way_group *group, int8_t rank)
{
    const struct way_group *end = group + cache->groups_per_set;

    do
        group->ranks = (group->ranks - (group->ranks < rank)) & (group->ranks != rank);
    while (G_UNLIKELY(++group < end));
}

static inline int8_t rank_of(const struct way_group *groups, uint64_t way)
{
    return ((const int8_t *)&groups[way / GROUP_WAYS].ranks)[way % GROUP_WAYS];
}

/* Notes a hit in a cache that is not timed. */
CACHE_INLINE void cache_use(const struct cache *cache, struct cache_lookup found)
{
    if (G_LIKELY(cache->policy == POLICY_LRU))
        rank_first(cache, found.groups, rank_of(found.groups, found.way));
}

CACHE_INLINE uint64_t last_ranked(const struct cache *cache, const struct way_group *groups)
{
    unsigned last = 0;
    uint64_t group = 0;

    while (G_UNLIKELY(!(last = ways_equal_to(groups[group].ranks, (int8_t)(cache->ways - 1)))))
        group++;
    return group * GROUP_WAYS + __builtin_ctz(last);
}

/* The way with the oldest time. It has no branch, since the host could not predict one. */
CACHE_INLINE uint64_t longest_unused(const struct cache_entry *set, uint32_t ways, uint64_t stride)
{
    uint64_t oldest = UINT64_MAX;

    for (uint64_t way = 0; way < ways; way++)
        oldest = __builtin_elementwise_min(oldest, set[way * stride].time + way);
    return oldest % CLOCK_STEP;
}

uint64_t cache_random_way(struct cache *cache);

CACHE_INLINE uint64_t choose_way(struct cache *cache, const struct cache_lookup *missed, bool is_timed)
{
    /* A constant for the usual number of ways lets the compiler unroll the loop. */
    if (is_timed && G_LIKELY(cache->policy == POLICY_LRU))
        return cache->ways == 8 ? longest_unused(missed->set, 8, cache->stride)
                                : longest_unused(missed->set, cache->ways, cache->stride);

    uint64_t way = last_ranked(cache, missed->groups);
    int8_t rank = (int8_t)(cache->ways - 1);
    if (G_UNLIKELY(cache->policy == POLICY_RANDOM) && missed->set[way * cache->stride].tag != TAG_EMPTY)
        rank = rank_of(missed->groups, way = cache_random_way(cache));
    rank_first(cache, missed->groups, rank);
    return way;
}

/* Gives the line that was missed an entry, and returns the tag that it replaces. */
CACHE_INLINE uint64_t cache_fill(struct cache *cache, struct cache_lookup *missed, bool is_timed)
{
    uint64_t way = choose_way(cache, missed, is_timed), evicted = missed->set[way * cache->stride].tag;

    missed->entry = &missed->set[way * cache->stride];
    missed->entry->tag = tag_of(missed->line);
    ((int8_t *)&missed->groups[way / GROUP_WAYS].fingerprints)[way % GROUP_WAYS] =
        fingerprint_of(missed->line);
    return evicted;
}

/* Empties the entry of a line that was found, and makes it the next in its set to be filled. */
void cache_drop(const struct cache *cache, struct cache_lookup found);
