/*
 * Finds a recording's objects by their ids in the file. The readers of pieces and of traces need that, since
 * they read their rows after the rest. Private to this folder.
 */
#pragma once

#include "recording/recording.h"

struct row_index {
    GHashTable *threads;
    GHashTable *sets;
    GHashTable *modules;
};

struct row_index row_index_new(const struct recording *recording);
void row_index_clear(struct row_index *index);

/* `table` is one of the three above, and `id` any number. NULL if there is no such object. */
static inline void *row_index_find(GHashTable *table, uint64_t id)
{
    return g_hash_table_lookup(table, GSIZE_TO_POINTER(id));
}

/*
 * Whether a reference to a missing row is to be expected, and so is no error. A collector that is still
 * writing may have stored the reference first. And a row that was damaged is already among the losses.
 */
static inline bool rows_may_be_missing(const struct recording *recording)
{
    return !recording->finished || recording->lacks_rows;
}
