#include "analysis/pool.h"

#include <string.h>

static guint hash_key(const void *data)
{
    const struct key *key = data;
    uint64_t hash = 0;

    for (int i = 0; i < KEY_WORDS; i++)
        hash = (hash ^ (hash >> 29) ^ key->words[i]) * 0x9e3779b97f4a7c15;
    return (guint)(hash >> 32);
}

static gboolean keys_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct key)) == 0;
}

struct pool pool_new(size_t item_size, GDestroyNotify free_item)
{
    return (struct pool){g_hash_table_new(hash_key, keys_equal), g_ptr_array_new_with_free_func(free_item),
                         item_size};
}

void pool_clear(struct pool *pool)
{
    g_clear_pointer(&pool->index, g_hash_table_unref);
    g_clear_pointer(&pool->items, g_ptr_array_unref);
}

void *pool_find(const struct pool *pool, struct key key)
{
    return g_hash_table_lookup(pool->index, &key);
}

void *pool_get(struct pool *pool, struct key key)
{
    struct key *item = pool_find(pool, key);

    if (!item) {
        item = g_malloc0(pool->item_size);
        *item = key;
        g_hash_table_add(pool->index, item);
        g_ptr_array_add(pool->items, item);
    }
    return item;
}
