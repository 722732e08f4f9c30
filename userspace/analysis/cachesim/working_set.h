/*
 * The distinct cache lines that some code has touched, as a sparse bitmap: a hash table of leaves, each with
 * the bits of 512 consecutive lines. A working set starts as {0}.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define WORD_LINES 64
#define LEAF_WORDS 8
#define LEAF_LINES (LEAF_WORDS * WORD_LINES)
#define RECENT_LEAVES 1024
/* The limit on leaves: about 1 GiB, which covers 256 GiB of 64-byte lines if they lie close together. */
#define WORKING_SET_LEAVES (1 << 23)

struct working_set {
    GHashTable *leaves;
    uint64_t lines;
};

struct bitmap_leaf {
    uint64_t number; /* that of its first line, over LEAF_LINES; it is the hash table's key */
    uint64_t words[LEAF_WORDS];
};

/*
 * What several working sets share: a limit on their leaves, and a cache that saves most lookups in their hash
 * tables. The cache points to the sets, so they must not move, and once one of them has been cleared nothing
 * more may be added through the pool.
 */
struct leaf_pool {
    uint64_t allowed; /* how many more leaves may be made */
    bool ran_out;     /* some lines were not added, for lack of a leaf */
    struct recent_leaf {
        const struct working_set *set;
        uint64_t number;
        struct bitmap_leaf *leaf;
    } recent[RECENT_LEAVES];
};

/* Finds or makes a leaf. Returns NULL if the pool allows no more. */
struct bitmap_leaf *working_set_leaf(struct working_set *set, uint64_t number, struct leaf_pool *pool);
void working_set_merge(struct working_set *set, const struct working_set *other, struct leaf_pool *pool);
void working_set_clear(struct working_set *set);

static inline void working_set_add(struct working_set *set, uint64_t line, struct leaf_pool *pool)
{
    uint64_t number = line / LEAF_LINES;
    struct recent_leaf *recent = &pool->recent[(number + (uintptr_t)set / 16) % RECENT_LEAVES];

    if (G_UNLIKELY(recent->set != set || recent->number != number))
        *recent = (struct recent_leaf){set, number, working_set_leaf(set, number, pool)};
    if (G_UNLIKELY(!recent->leaf))
        return;

    uint64_t *word = &recent->leaf->words[line / WORD_LINES % LEAF_WORDS];
    if (G_UNLIKELY(!(*word >> line % WORD_LINES & 1))) {
        *word |= UINT64_C(1) << line % WORD_LINES;
        set->lines++;
    }
}
