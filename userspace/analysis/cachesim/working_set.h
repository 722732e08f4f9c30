/* A set of cache lines, as a sparse bitmap. Starts as {0}. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define WORD_LINES 64
#define PATCH_WORDS 8
#define PATCH_LINES (PATCH_WORDS * WORD_LINES)
#define RECENT_PATCHES 1024
/* About 1 GiB, which holds 256 GiB of 64-byte lines if they lie close together. */
#define WORKING_SET_PATCHES (1 << 23)

struct working_set {
    GHashTable *patches;
    uint64_t lines;
};

struct patch {
    uint64_t number;
    uint64_t words[PATCH_WORDS];
};

/* What some sets share. They must not move, and it is of no use once one of them has been cleared. */
struct patchwork {
    uint64_t allowed; /* further patches */
    bool ran_out;     /* so some lines were not added */
    struct recent_patch {
        const struct working_set *set;
        uint64_t number;
        struct patch *patch;
    } recent[RECENT_PATCHES];
};

/* NULL if there is no room for it. */
struct patch *working_set_patch(struct working_set *set, uint64_t number, struct patchwork *patchwork);
void working_set_merge(struct working_set *set, const struct working_set *other, struct patchwork *patchwork);
void working_set_clear(struct working_set *set);

static inline void working_set_add(struct working_set *set, uint64_t line, struct patchwork *patchwork)
{
    uint64_t number = line / PATCH_LINES;
    struct recent_patch *recent = &patchwork->recent[(number + (uintptr_t)set / 16) % RECENT_PATCHES];

    if (G_UNLIKELY(recent->set != set || recent->number != number))
        *recent = (struct recent_patch){set, number, working_set_patch(set, number, patchwork)};
    if (G_UNLIKELY(!recent->patch))
        return;

    uint64_t *word = &recent->patch->words[line / WORD_LINES % PATCH_WORDS];
    if (G_UNLIKELY(!(*word >> line % WORD_LINES & 1))) {
        *word |= UINT64_C(1) << line % WORD_LINES;
        set->lines++;
    }
}
