#include "analysis/cachesim/working_set.h"

struct patch *working_set_patch(struct working_set *set, uint64_t number, struct patchwork *patchwork)
{
    if (!set->patches)
        set->patches = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

    struct patch *patch = g_hash_table_lookup(set->patches, &number);
    if (!patch && patchwork->allowed) {
        patchwork->allowed--;
        patch = g_new0(struct patch, 1);
        patch->number = number;
        g_hash_table_add(set->patches, patch);
    }
    patchwork->ran_out |= !patch;
    return patch;
}

void working_set_merge(struct working_set *set, const struct working_set *other, struct patchwork *patchwork)
{
    GHashTableIter patches;

    if (!other->patches)
        return;
    g_hash_table_iter_init(&patches, other->patches);
    for (void *key = NULL; g_hash_table_iter_next(&patches, &key, NULL);) {
        const struct patch *added = key;
        struct patch *patch = working_set_patch(set, added->number, patchwork);

        for (int i = 0; patch && i < PATCH_WORDS; i++) {
            set->lines += __builtin_popcountll(added->words[i] & ~patch->words[i]);
            patch->words[i] |= added->words[i];
        }
    }
}

void working_set_clear(struct working_set *set)
{
    g_clear_pointer(&set->patches, g_hash_table_unref);
}
