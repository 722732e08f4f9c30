#include "analysis/cachesim/working_set.h"

struct bitmap_leaf *working_set_leaf(struct working_set *set, uint64_t number, struct leaf_pool *pool)
{
    if (!set->leaves)
        set->leaves = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

    struct bitmap_leaf *leaf = g_hash_table_lookup(set->leaves, &number);
    if (!leaf && pool->allowed) {
        pool->allowed--;
        leaf = g_new0(struct bitmap_leaf, 1);
        leaf->number = number;
        g_hash_table_add(set->leaves, leaf);
    }
    pool->ran_out |= !leaf;
    return leaf;
}

void working_set_merge(struct working_set *set, const struct working_set *other, struct leaf_pool *pool)
{
    GHashTableIter leaves;

    if (!other->leaves)
        return;
    g_hash_table_iter_init(&leaves, other->leaves);
    for (void *key = NULL; g_hash_table_iter_next(&leaves, &key, NULL);) {
        const struct bitmap_leaf *added = key;
        struct bitmap_leaf *leaf = working_set_leaf(set, added->number, pool);

        for (int i = 0; leaf && i < LEAF_WORDS; i++) {
            set->lines += __builtin_popcountll(added->words[i] & ~leaf->words[i]);
            leaf->words[i] |= added->words[i];
        }
    }
}

void working_set_clear(struct working_set *set)
{
    g_clear_pointer(&set->leaves, g_hash_table_unref);
}
