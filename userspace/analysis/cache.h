/*
 * One set-associative cache. A line stays in its slot until it is replaced, so whoever remembers the slot
 * can tell a hit with one comparison, and note the use with one store.
 */
#pragma once

#include "analysis/cache_model.h"

#include <emmintrin.h>

#define NOT_CACHED UINT32_MAX
#define TAG_DIRTY UINT64_C(1)
#define TAG_EMPTY (~TAG_DIRTY)
/* The clock goes in such steps that a way's number fits below a time. */
#define CLOCK_STEP CACHE_MAX_WAYS
#define PRINTS_AT_ONCE sizeof(__m128i)

/* The arrays have an element for each slot. A set's slots are adjacent. */
struct cache {
    uint64_t *tags;  /* see tag_of() */
    uint64_t *ages;  /* a time, or 0 if the slot is empty: the least goes first */
    uint64_t *uses;  /* where a hit puts the time: `ages` under LRU, and otherwise never read */
    uint8_t *prints; /* a byte of each line's hash, to search many ways at once */
    uint64_t sets;
    uint32_t ways;
    uint64_t random; /* 0 unless that is the policy */
};

/* With no slots it has no `tags`, and is not to be used. */
struct cache cache_new(const struct cache_model *model, enum cache_level level);
void cache_clear(struct cache *cache);

static inline uint64_t tag_of(uint64_t line)
{
    return line << 1;
}

static inline uint64_t line_of(uint64_t tag)
{
    return tag >> 1;
}

static inline uint32_t cache_set_of(const struct cache *cache, uint64_t line)
{
    uint64_t mask = cache->sets - 1;

    return (uint32_t)(G_LIKELY((cache->sets & mask) == 0) ? line & mask : line % cache->sets) * cache->ways;
}

static inline uint8_t print_of(uint64_t line)
{
    return (uint8_t)(line * 0x9e3779b97f4a7c15 >> 56);
}

/* The line's slot, or NOT_CACHED. */
static inline uint32_t cache_find(const struct cache *cache, uint64_t line)
{
    uint32_t first = cache_set_of(cache, line);
    __m128i wanted = _mm_set1_epi8((char)print_of(line));

    /* It looks into the next set too, whose lines cannot be this one. */
    for (uint32_t slot = first; slot < first + cache->ways; slot += PRINTS_AT_ONCE) {
        __m128i prints = _mm_loadu_si128((const __m128i *)(cache->prints + slot));

        for (unsigned alike = _mm_movemask_epi8(_mm_cmpeq_epi8(prints, wanted)); alike; alike &= alike - 1) {
            uint32_t candidate = slot + __builtin_ctz(alike);

            if (line_of(cache->tags[candidate]) == line)
                return candidate;
        }
    }
    return NOT_CACHED;
}

/* The slot that the policy gives up for a line. */
uint32_t cache_choose(struct cache *cache, uint64_t line);

/* Returns the tag that was there. */
static inline uint64_t cache_put(struct cache *cache, uint32_t slot, uint64_t line, uint64_t time)
{
    uint64_t evicted = cache->tags[slot];

    cache->tags[slot] = tag_of(line);
    cache->prints[slot] = print_of(line);
    cache->ages[slot] = time;
    return evicted;
}

static inline void cache_drop(struct cache *cache, uint32_t slot)
{
    cache->tags[slot] = TAG_EMPTY;
    cache->ages[slot] = 0;
}
