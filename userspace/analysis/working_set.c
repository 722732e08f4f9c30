#include "analysis/working_set.h"

#define WORD_LINES 64
#define PATCH_WORDS 8
#define PATCH_LINES (PATCH_WORDS * WORD_LINES)

struct patch {
    uint64_t number;
    uint64_t words[PATCH_WORDS];
};

/* NULL if there is no room for it. */
static struct patch *get_patch(struct working_set *set, uint64_t number, struct allowance *allowance)
{
    if (set->last && set->last->number == number)
        return set->last;
    if (!set->patches)
        set->patches = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

    struct patch *patch = g_hash_table_lookup(set->patches, &number);
    if (!patch && allowance->patches) {
        allowance->patches--;
        patch = g_new0(struct patch, 1);
        patch->number = number;
        g_hash_table_add(set->patches, patch);
    }
    allowance->ran_out |= !patch;
    return set->last = patch;
}

void working_set_add(struct working_set *set, uint64_t line, struct allowance *allowance)
{
    struct patch *patch = get_patch(set, line / PATCH_LINES, allowance);

    if (!patch)
        return;

    uint64_t *word = &patch->words[line / WORD_LINES % PATCH_WORDS];
    set->lines += ~*word >> line % WORD_LINES & 1;
    *word |= UINT64_C(1) << line % WORD_LINES;
}

void working_set_merge(struct working_set *set, const struct working_set *other, struct allowance *allowance)
{
    GHashTableIter patches;

    if (!other->patches)
        return;
    g_hash_table_iter_init(&patches, other->patches);
    for (void *key = NULL; g_hash_table_iter_next(&patches, &key, NULL);) {
        const struct patch *added = key;
        struct patch *patch = get_patch(set, added->number, allowance);

        for (int i = 0; patch && i < PATCH_WORDS; i++) {
            set->lines += __builtin_popcountll(added->words[i] & ~patch->words[i]);
            patch->words[i] |= added->words[i];
        }
    }
}

void working_set_clear(struct working_set *set)
{
    g_clear_pointer(&set->patches, g_hash_table_unref);
    set->last = NULL;
}
