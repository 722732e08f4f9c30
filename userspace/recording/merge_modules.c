#include "recording/merge_modules.h"

#include "recording/database.h"

#include <xxhash.h>

enum {
    NOTES,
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

static bool store(struct merged_module *merged, struct recording_writer *writer, sqlite3_stmt *row,
                  GError **error)
{
    g_autoptr(GBytes) note_bytes = database_blob(row, NOTES);
    g_autoptr(GBytes) code = database_blob(row, CODE);
    g_autoptr(GBytes) line_bytes = database_blob(row, LINES);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
    g_autoptr(Notes) notes = notes_parse(note_bytes, error);
    g_autoptr(Lines) lines = notes ? lines_parse(line_bytes, strings, error) : NULL;

    if (!lines)
        return false;
    if (g_bytes_get_size(code) != notes->code_size)
        return fail_damaged(error, "a module's code does not match its notes");
    recording_put_contents(writer, merged->id, note_bytes, code, line_bytes);
    merged->is_stored = true;
    merged->block_count = notes->block_count;
    merged->slot_count = (notes->module.counters.end - notes->module.counters.start) / sizeof(uint64_t);
    return true;
}

static bool add_contents(struct merged_module *merged, struct recording_writer *writer, sqlite3 *database,
                         const struct module *module, GError **error)
{
    g_autoptr(sqlite3_stmt) length = NULL;
    g_autoptr(sqlite3_stmt) contents = NULL;

    /* SQLite knows a blob's length without reading it. */
    if (!look_up(database, "length(lines)", module, &length, error))
        return false;
    /* One host may have had the debug file that another lacked. */
    if (!length || (merged->is_stored && sqlite3_column_int64(length, 0) <= merged->lines_size))
        return true;
    merged->lines_size = sqlite3_column_int64(length, 0);
    return look_up(database, "notes, code, lines", module, &contents, error) &&
           store(merged, writer, contents, error);
}

/* The first release knew a module only by its build ID, which two different files may share. */
static char *find_identity(sqlite3 *database, const struct module *module, GError **error)
{
    g_autofree char *build_id = identity_build_id(module->identity);
    g_autoptr(sqlite3_stmt) row = NULL;
    uint64_t hash = 0;

    if (g_str_equal(build_id, module->identity) && !look_up(database, "notes, code", module, &row, error))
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
    g_autoptr(sqlite3) database = database_reopen(input, 0, error);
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
