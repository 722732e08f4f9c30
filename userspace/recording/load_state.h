/* The state of one reading of a recording, and what all its steps use. Private to this folder. */
#pragma once

#include "recording/recording.h"
#include "recording/sqlite/database.h"

struct loader {
    struct recording *recording;
    GHashTable *by_id[TABLE_COUNT]; /* for each table, the objects made so far, by their ids in the file */
    GHashTable *samples;            /* struct sample, by the id of the stored set that it came from */
    GHashTable *process_of_set;     /* by the id of any stored set, sample or not */
    GHashTable *damaged;            /* the set of damaged groups: see recording/sqlite/checksums.h */
    /* From an earlier reading into the same object; otherwise 0: */
    guint known_modules;
    int64_t known_start;
    /* The row that is being loaded, and its next column: */
    sqlite3_stmt *row;
    int column;
    GError *failure; /* the first; loading stops after the row in which it arose */
};

static inline void loader_reject(struct loader *loader, const char *how)
{
    if (!loader->failure)
        fail_damaged(&loader->failure, how);
}

/* Makes `object` known under its id, which must be new. Returns the id. */
static inline uint32_t loader_register(struct loader *loader, enum table_id table, uint32_t id, void *object)
{
    if (id == 0 || !g_hash_table_insert(loader->by_id[table], GUINT_TO_POINTER(id), object))
        loader_reject(loader, "a row has no number of its own");
    return id;
}

/* NULL if no such object has been registered. */
static inline void *loader_find(const struct loader *loader, enum table_id table, uint32_t id)
{
    return g_hash_table_lookup(loader->by_id[table], GUINT_TO_POINTER(id));
}

/* The same, but a missing object is damage. */
static inline void *loader_resolve(struct loader *loader, enum table_id table, uint32_t id)
{
    void *object = loader_find(loader, table, id);

    if (!object)
        loader_reject(loader, "a row refers to one that is missing");
    return object;
}

/* Appends a new object of zeros, which the array then owns. */
static inline void *append_zeroed(GPtrArray *array, size_t size)
{
    g_ptr_array_add(array, g_malloc0(size));
    return array->pdata[array->len - 1];
}
