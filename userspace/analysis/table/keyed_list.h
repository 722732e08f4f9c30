/*
 * A hash table of objects that remembers the order in which they were made. An object is made when its key is
 * first asked for. Most analyses sum into one of these, and the order makes their output the same from run to
 * run even when keys are addresses.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define KEY_WORDS 4

/* Every object in a keyed list starts with its key. KEY() sets the words that it is not given to 0. */
struct key {
    uint64_t words[KEY_WORDS];
};
#define KEY(...) ((struct key){{__VA_ARGS__}})

struct keyed_list {
    GHashTable *index;
    GPtrArray *items; /* the objects, oldest first */
    size_t item_size;
};

/* `free_item` must free the object itself with g_free(), after anything that the object owns. */
struct keyed_list keyed_list_new(size_t item_size, GDestroyNotify free_item);
void keyed_list_clear(struct keyed_list *list);
/* Returns NULL if no object has the key. */
void *keyed_list_find(const struct keyed_list *list, struct key key);
/* Makes the object if there is none. A new object is all zeros, except for its key. */
void *keyed_list_get(struct keyed_list *list, struct key key);
