/* Objects that are made when their key is first asked for, and kept in that order. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define KEY_WORDS 4

/* The first member of every object in a pool. */
struct key {
    uint64_t words[KEY_WORDS];
};
#define KEY(...) ((struct key){{__VA_ARGS__}})

struct pool {
    GHashTable *index;
    GPtrArray *items;
    size_t item_size;
};

/* `free_item` ends with g_free(). */
struct pool pool_new(size_t item_size, GDestroyNotify free_item);
void pool_clear(struct pool *pool);
/* NULL if there is none. */
void *pool_find(const struct pool *pool, struct key key);
/* A new object is zero but for its key. */
void *pool_get(struct pool *pool, struct key key);
