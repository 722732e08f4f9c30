/* The machine that `dbmbpf cachesim` simulates, and the options that describe it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum cache_level {
    LEVEL_L1I,
    LEVEL_L1D,
    LEVEL_L2,
    LEVEL_LLC,
    LEVEL_TLB,
    LEVEL_COUNT,
};

enum cache_policy {
    POLICY_LRU,
    POLICY_FIFO,
    POLICY_RANDOM,
    POLICY_COUNT,
};

#define CACHE_MAX_WAYS 128
#define CACHE_MIN_LINE 16
#define HOST_CACHES "/sys/devices/system/cpu/cpu0/cache"

struct cache_shape {
    uint64_t size; /* in bytes, or the TLB's in entries; 0 if there is no L2 */
    uint32_t ways;
    enum cache_policy policy;
};

struct cache_config {
    struct cache_shape levels[LEVEL_COUNT];
    uint32_t line; /* in bytes */
    uint64_t page; /* in bytes */
    uint32_t cores;
    uint64_t warm_up; /* how many of a thread's accesses after each gap are left out of the results */
};

/* The options as typed. NULL stands for the default. */
typedef struct cache_options {
    char *levels[LEVEL_COUNT];
    char *line;
    char *page;
    char *policy;
    char *cores;
    char *warm_up;
    const char *host; /* if not NULL, a folder like HOST_CACHES that gives the defaults */
} CacheOptions;

void cache_options_clear(struct cache_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CacheOptions, cache_options_clear)

/* Cannot fail if no option is given. */
bool cache_config_parse(const struct cache_options *options, struct cache_config *model, GError **error);

/* The names that the options use, such as "l1d" and "lru". */
const char *cache_level_name(enum cache_level level);
const char *cache_policy_name(enum cache_policy policy);
/* One line for people to read, for g_free(). */
char *cache_config_describe(const struct cache_config *model);

/* How many lines, or for the TLB pages, one cache of that level holds. */
static inline uint64_t cache_config_entries(const struct cache_config *model, enum cache_level level)
{
    return model->levels[level].size / (level == LEVEL_TLB ? 1 : model->line);
}
