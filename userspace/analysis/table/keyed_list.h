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

struct keyed_list {
    GHashTable *index;
    GPtrArray *items;
    size_t item_size;
};

/* `free_item` ends with g_free(). */
struct keyed_list keyed_list_new(size_t item_size, GDestroyNotify free_item);
void keyed_list_clear(struct keyed_list *keyed_list);
/* NULL if there is none. */
void *keyed_list_find(const struct keyed_list *keyed_list, struct key key);
/* A new object is zero but for its key. */
void *keyed_list_get(struct keyed_list *keyed_list, struct key key);
