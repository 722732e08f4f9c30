#include "recording/merge/modules.h"

#include "recording/sqlite/checksums.h"
#include "recording/sqlite/database.h"

#include <xxhash.h>

enum {
    NOTES = 1, /* the columns of `contents` */
    CODE,
    LINES
};

GHashTable *merged_modules_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

/* Leaves `row` NULL if the module has no contents. */
static bool look_up(sqlite3 *database, const char *columns, const struct module *module, sqlite3_stmt **row,
                    GError **error)
{
    g_autofree char *sql = g_strdup_printf("SELECT %s FROM contents WHERE module = %u", columns, module->id);
    int result = sqlite3_prepare_v2(database, sql, -1, row, NULL);

    if (result == SQLITE_OK)
        result = sqlite3_step(*row);
    if (result == SQLITE_DONE)
        g_clear_pointer(row, sqlite3_finalize);
    return result == SQLITE_ROW || result == SQLITE_DONE || database_fail(database, error);
}

/* Damaged contents are left out. Another input may have a sound copy; if none has, reports say so. */
static void store(struct merged_module *merged, struct recording_writer *writer, sqlite3_stmt *row)
{
    bool matches = checksums_match_row(TABLE_CONTENTS, row);
    g_autoptr(GBytes) notes = database_blob(row, NOTES);
    g_autoptr(GBytes) code = database_blob(row, CODE);
    g_autoptr(GBytes) lines = database_blob(row, LINES);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
    struct module module = {0};

    if (!matches || !module_parse(&module, notes, code, lines, strings))
        return;
    recording_put_contents(writer, merged->id, notes, code, lines);
    merged->is_stored = true;
    merged->lines_size = (int64_t)g_bytes_get_size(lines);
    merged->block_count = module.notes->block_count;
    merged->counter_count =
        (module.notes->module.counters.end - module.notes->module.counters.start) / sizeof(uint64_t);
    module_clear(&module);
}

static bool add_contents(struct merged_module *merged, struct recording_writer *writer, sqlite3 *database,
                         const struct module *module, GError **error)
{
    g_autoptr(sqlite3_stmt) length = NULL;
    g_autoptr(sqlite3_stmt) contents = NULL;

    /* SQLite knows a blob's length without reading it. */
    if (!look_up(database, "length(lines)", module, &length, error))
        return false;
    /*
     * A copy with more lines replaces the stored one: one host may have had a debug file that another lacked.
     */
    if (!length || (merged->is_stored && sqlite3_column_int64(length, 0) <= merged->lines_size))
        return true;
    if (!look_up(database, "*", module, &contents, error))
        return false;
    if (contents)
        store(merged, writer, contents);
    return true;
}

/*
 * Format 1 knew a module only by its build ID, which two different files may share. For such a module this
 * makes an identity from the stored notes and code.
 */
static char *find_identity(sqlite3 *database, const struct module *module, GError **error)
{
    g_autofree char *build_id = identity_build_id(module->identity);
    g_autoptr(sqlite3_stmt) row = NULL;
    uint64_t hash = 0;

    if (g_str_equal(build_id, module->identity) &&
        !look_up(database, "module, notes, code", module, &row, error))
        return NULL;
    for (int i = NOTES; row && i <= CODE; i++) {
        const void *bytes = sqlite3_column_blob(row, i);

        hash = XXH3_64bits_withSeed(bytes, bytes ? (size_t)sqlite3_column_bytes(row, i) : 0, hash);
    }
    return row ? identity_new(build_id, hash) : g_strdup(module->identity);
}

GPtrArray *merged_modules_add(GHashTable *modules, struct recording_writer *writer,
                              const struct recording *input, GError **error)
{
    g_autoptr(sqlite3) database = database_reopen(input->path, input->identity, 0, error);
    g_autoptr(GPtrArray) result = g_ptr_array_new();

    if (!database)
        return NULL;
    for (guint i = 0; i < input->modules->len; i++) {
        const struct module *module = input->modules->pdata[i];
        g_autofree char *identity = find_identity(database, module, error);

        if (!identity)
            return NULL;

        struct merged_module *merged = g_hash_table_lookup(modules, identity);
        if (!merged) {
            merged = g_new0(struct merged_module, 1);
            merged->id = recording_add_module(writer, identity, module->path);
            g_hash_table_insert(modules, g_steal_pointer(&identity), merged);
        }
        if (!add_contents(merged, writer, database, module, error)) {
            g_prefix_error(error, "its copy of %s: ", module->path);
            return NULL;
        }
        g_ptr_array_add(result, merged);
    }
    return g_steal_pointer(&result);
}
