#include "recording/row_index.h"

struct row_index row_index_new(const struct recording *recording)
{
    struct row_index index = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                              g_hash_table_new(NULL, NULL)};

    for (guint i = 0; i < recording->threads->len; i++) {
        struct thread *thread = recording->threads->pdata[i];

        g_hash_table_insert(index.threads, GSIZE_TO_POINTER(thread->record.id), thread);
    }
    for (guint i = 0; i < recording->sets->len; i++) {
        struct set *set = recording->sets->pdata[i];

        g_hash_table_insert(index.sets, GSIZE_TO_POINTER(set->record.id), set);
    }
    for (guint i = 0; i < recording->modules->len; i++) {
        struct module *module = recording->modules->pdata[i];

        g_hash_table_insert(index.modules, GSIZE_TO_POINTER(module->id), module);
    }
    return index;
}

void row_index_clear(struct row_index *index)
{
    g_hash_table_unref(index->threads);
    g_hash_table_unref(index->sets);
    g_hash_table_unref(index->modules);
}
