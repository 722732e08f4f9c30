#include "analysis/table/keyed_list.h"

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

struct keyed_list keyed_list_new(size_t item_size, GDestroyNotify free_item)
{
    return (struct keyed_list){g_hash_table_new(hash_key, keys_equal),
                               g_ptr_array_new_with_free_func(free_item), item_size};
}

void keyed_list_clear(struct keyed_list *list)
{
    g_clear_pointer(&list->index, g_hash_table_unref);
    g_clear_pointer(&list->items, g_ptr_array_unref);
}

void *keyed_list_find(const struct keyed_list *list, struct key key)
{
    return g_hash_table_lookup(list->index, &key);
}

void *keyed_list_get(struct keyed_list *list, struct key key)
{
    struct key *item = keyed_list_find(list, key);

    if (!item) {
        item = g_malloc0(list->item_size);
        *item = key;
        g_hash_table_add(list->index, item);
        g_ptr_array_add(list->items, item);
    }
    return item;
}
