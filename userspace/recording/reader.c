#include "recording/reader.h"

#include "base/progress.h"
#include "recording/load_damage.h"
#include "recording/load_rows.h"
#include "recording/sqlite/checksums.h"

static void load_table(struct loader *loader, sqlite3 *database, enum table_id table)
{
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = database_select_all(database, table, &row);
    g_auto(Progress) progress = progress_begin("reading rows", 0);

    loader->row = row;
    while (row && !loader->failure && (result = sqlite3_step(row)) == SQLITE_ROW) {
        loader->column = 0;
        if (g_hash_table_size(loader->damaged) == 0 || !load_damage_excludes_row(loader, table))
            row_loaders[table](loader);
        progress_step(&progress);
    }
    if (!loader->failure && result != SQLITE_DONE)
        database_fail(database, &loader->failure);
    load_damage_record(loader, table);
}

/* Pieces and traces are read later, in another transaction, and must not get ahead of the rows read now. */
static void find_last_rows(struct loader *loader, sqlite3 *database)
{
    g_autoptr(sqlite3_stmt) row = NULL;

    if (sqlite3_prepare_v2(database,
                           "SELECT (SELECT max(rowid) FROM pieces), (SELECT max(id) FROM trace_frames)", -1,
                           &row, NULL) != SQLITE_OK ||
        sqlite3_step(row) != SQLITE_ROW) {
        database_fail(database, &loader->failure);
        return;
    }
    loader->recording->last_piece = sqlite3_column_int64(row, 0);
    loader->recording->last_frame = sqlite3_column_int64(row, 1);
}

/*
 * A recording that is not merged stores no sources. It is its own, so that readers need not tell the two
 * apart.
 */
static void add_own_source(struct recording *recording)
{
    struct recording_source *source = append_zeroed(recording->sources, sizeof *source);

    *source = (struct recording_source){
        .identity = recording->identity,
        .path = recording->path,
        .host = recording->info.host,
        .finished = recording->finished,
        .started_us = recording->info.started_us,
        .duration_ns = recording->info.duration_ns,
        .tick_hz = recording->info.tick_hz,
        .burst_share = recording->info.burst_share,
    };
}

static void find_twinless_modules(struct recording *recording)
{
    bool has_twins = false, has_twinless = false;

    for (guint i = 0; i < recording->modules->len; i++) {
        struct module *module = recording->modules->pdata[i];

        if (!module->notes)
            continue;
        module->has_twinless_blocks = notes_count_functions(module->notes, NOTE_REFUSED_NOTES_ONLY) > 0;
        has_twinless |= module->has_twinless_blocks;
        has_twins |= notes_count_functions(module->notes, NOTE_COUNTED) > 0;
    }
    recording->lacks_twins = has_twinless && !has_twins;
}

static sqlite3 *open_database(const struct recording *recording, unsigned tables, GError **error)
{
    if (recording->bytes)
        return database_open_bytes(recording->bytes, tables, error);
    if (recording->descriptors)
        return database_open_descriptors(recording->descriptors, tables, error);
    return database_open(recording->path, tables, error);
}

/* Fills in a recording that is empty, or has only the modules of an earlier reading. */
static bool load(struct recording *recording, unsigned tables, GError **error)
{
    g_autoptr(sqlite3) database = open_database(recording, tables, error);
    g_autoptr(GHashTable) samples = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) process_of_set = g_hash_table_new(NULL, NULL);
    /* The tables from the pieces on are checked by their own readers. */
    g_autoptr(GHashTable) damaged =
        database ? checksums_find_damage(database, tables & (TABLE_BIT(TABLE_PIECES) - 1), error) : NULL;
    struct loader loader = {.recording = recording,
                            .process_of_set = process_of_set,
                            .damaged = damaged,
                            .samples = samples,
                            .known_modules = recording->modules->len,
                            .known_start = recording->info.started_us};

    if (!damaged)
        return false;
    /* A table refers only to those before it, so every reference can be resolved as it is read. */
    for (int i = 0; i < TABLE_COUNT; i++) {
        loader.by_id[i] = g_hash_table_new(NULL, NULL);
        for (guint j = 0; i == TABLE_MODULES && j < loader.known_modules; j++) {
            struct module *module = recording->modules->pdata[j];

            loader_register(&loader, TABLE_MODULES, module->id, module);
        }
        if (!loader.failure && row_loaders[i] && (tables & TABLE_BIT(i)))
            load_table(&loader, database, i);
    }
    /* Fails if there was no row of `info`. */
    loader_resolve(&loader, TABLE_INFO, 1);
    if (recording->sources->len == 0)
        add_own_source(recording);
    find_twinless_modules(recording);
    if (!loader.failure && (tables & TABLE_BIT(TABLE_PIECES)))
        find_last_rows(&loader, database);
    for (int i = 0; i < TABLE_COUNT; i++)
        g_hash_table_unref(loader.by_id[i]);
    if (loader.failure)
        g_propagate_error(error, loader.failure);
    return !loader.failure;
}

static struct recording *read_from(const char *path, GBytes *bytes,
                                   const struct recording_descriptors *descriptors, unsigned tables,
                                   GError **error)
{
    g_autoptr(Recording) recording = recording_new(path);

    recording->bytes = bytes;
    recording->descriptors = descriptors;
    return load(recording, tables, error) ? g_steal_pointer(&recording) : NULL;
}

struct recording *recording_read_tables(const char *path, unsigned tables, GError **error)
{
    return read_from(path, NULL, NULL, tables, error);
}

struct recording *recording_read_bytes(const char *path, GBytes *bytes, GError **error)
{
    return read_from(path, bytes, NULL, ALL_TABLES, error);
}

struct recording *recording_read_descriptors(const char *path,
                                             const struct recording_descriptors *descriptors, GError **error)
{
    return read_from(path, NULL, descriptors, ALL_TABLES, error);
}

struct recording *recording_read(const char *path, GError **error)
{
    struct recording *recording = recording_read_tables(path, ALL_TABLES, error);

    if (!recording)
        g_prefix_error(error, "%s: ", path);
    return recording;
}

bool recording_refresh(struct recording *recording, GError **error)
{
    recording_drop_rows(recording);
    return load(recording, ALL_TABLES & ~TABLE_BIT(TABLE_PIECES), error);
}
