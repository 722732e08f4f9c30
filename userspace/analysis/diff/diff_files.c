#include "analysis/diff/diff_files.h"

#include "analysis/names/brief_path.h"

/* The paths of one recording that have no name yet. */
struct unpaired_files {
    const struct recording *recording;
    GHashTable *paths;
    GHashTable *by_tail; /* from the last parts of a path to that path, or to NULL if several end alike */
};

static void index_tails(struct unpaired_files *side, unsigned parts)
{
    GHashTableIter paths;
    void *path;

    g_hash_table_remove_all(side->by_tail);
    for (g_hash_table_iter_init(&paths, side->paths); g_hash_table_iter_next(&paths, &path, NULL);) {
        void *tail = (void *)path_tail(path, parts);

        g_hash_table_insert(side->by_tail, tail, g_hash_table_contains(side->by_tail, tail) ? NULL : path);
    }
}

/*
 * Names the paths of `side` whose last `parts` parts occur in both recordings, and in the last round all that
 * are left. Several paths that fit equally well get the same name, so that their rows are summed and none
 * escapes the comparison.
 */
static void name_pairs(struct unpaired_files *side, const struct unpaired_files *old,
                       const struct unpaired_files *new, unsigned parts, GHashTable *names,
                       GStringChunk *strings)
{
    GHashTableIter paths;
    void *path;

    for (g_hash_table_iter_init(&paths, side->paths); g_hash_table_iter_next(&paths, &path, NULL);) {
        const char *name = path_tail(path, parts);
        const char *new_path = g_hash_table_lookup(new->by_tail, name);

        if (g_hash_table_contains(old->by_tail, name) && g_hash_table_contains(new->by_tail, name))
            name = new_path ? brief_path(new->recording, new_path) : name;
        else if (parts == 1)
            name = brief_path(side->recording, path);
        else
            continue;
        g_hash_table_insert(names, path, g_string_chunk_insert_const(strings, name));
        g_hash_table_iter_remove(&paths);
    }
}

GHashTable *diff_name_files(const struct recording *old, const struct recording *new, GStringChunk *strings)
{
    GHashTable *names = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) old_paths = source_files(old);
    g_autoptr(GHashTable) new_paths = source_files(new);
    g_autoptr(GHashTable) old_tails = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) new_tails = g_hash_table_new(g_str_hash, g_str_equal);
    struct unpaired_files before = {old, old_paths, old_tails}, after = {new, new_paths, new_tails};

    for (unsigned parts = PATH_MAX_PARTS; parts > 0; parts--) {
        index_tails(&before, parts);
        index_tails(&after, parts);
        name_pairs(&before, &before, &after, parts, names, strings);
        name_pairs(&after, &before, &after, parts, names, strings);
    }
    return names;
}
