#include "analysis/names/brief_path.h"

#include <string.h>

const char *path_tail(const char *path, unsigned count)
{
    for (const char *at = path + strlen(path); at > path; at--) {
        if (at[-1] == '/' && --count == 0)
            return at;
    }
    return path;
}

GHashTable *source_files(const struct recording *recording)
{
    GHashTable *files = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];

        if (module->lines)
            lines_list_files(module->lines, files);
    }
    return files;
}

static GHashTable *all_paths(const struct recording *recording)
{
    GHashTable *paths = source_files(recording);

    for (guint i = 0; i < recording->modules->len; i++)
        g_hash_table_add(paths, (void *)((const struct module *)recording->modules->pdata[i])->path);
    for (guint i = 0; i < recording->ticks->len; i++)
        g_hash_table_add(paths, (void *)((const struct ticks *)recording->ticks->pdata[i])->record.file);
    for (guint i = 0; i < recording->transfers->len; i++)
        g_hash_table_add(
            paths, (void *)((const struct transfer *)recording->transfers->pdata[i])->record.target_file);
    return paths;
}

/* Takes out of `left` each path whose last `parts` parts are unique there, and maps it to them in `brief`. */
static void take_unique_tails(GHashTable *left, unsigned parts, GHashTable *brief)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) shared = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter paths;
    void *path;

    for (g_hash_table_iter_init(&paths, left); g_hash_table_iter_next(&paths, &path, NULL);) {
        if (!g_hash_table_add(seen, (void *)path_tail(path, parts)))
            g_hash_table_add(shared, (void *)path_tail(path, parts));
    }
    for (g_hash_table_iter_init(&paths, left); g_hash_table_iter_next(&paths, &path, NULL);) {
        bool is_unique = !g_hash_table_contains(shared, path_tail(path, parts));

        if (is_unique || parts == PATH_MAX_PARTS) {
            g_hash_table_insert(brief, path, is_unique ? (void *)path_tail(path, parts) : path);
            g_hash_table_iter_remove(&paths);
        }
    }
}

const char *brief_path(const struct recording *recording, const char *path)
{
    if (g_hash_table_size(recording->brief_paths) == 0) {
        g_autoptr(GHashTable) left = all_paths(recording);

        for (unsigned parts = 1; g_hash_table_size(left); parts++)
            take_unique_tails(left, parts, recording->brief_paths);
    }

    const char *brief = g_hash_table_lookup(recording->brief_paths, path);
    return brief ? brief : path;
}
