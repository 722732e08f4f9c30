#include "recording/pieces.h"

#include "base/progress.h"
#include "recording/checksums.h"
#include "recording/database.h"

struct known_thread {
    const struct thread *thread;
    struct piece_span span;
};

struct piece_reader {
    const struct recording *recording;
    sqlite3 *database;
    /* Only the numbers of the rows are sorted, which SQLite does on disk when they are many. */
    sqlite3_stmt *numbers;
    sqlite3_stmt *row;
    GHashTable *threads;
    GHashTable *sets;
    GHashTable *modules;
    struct stored_piece piece;
    struct progress progress;
};

static void *find(GHashTable *table, int64_t id)
{
    return id > 0 && id <= UINT32_MAX ? g_hash_table_lookup(table, GUINT_TO_POINTER(id)) : NULL;
}

/* The collector stores pieces before what they refer to. Damaged rows are already among the losses. */
static bool excuse_missing(const struct piece_reader *reader, GError **error)
{
    return !reader->recording->finished || reader->recording->lacks_rows ||
           fail_damaged(error, "a piece refers to a row that is missing");
}

static void index_rows(struct piece_reader *reader)
{
    const struct recording *recording = reader->recording;

    reader->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->sets = g_hash_table_new(NULL, NULL);
    reader->modules = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < recording->threads->len; i++) {
        struct known_thread known = {.thread = recording->threads->pdata[i]};

        g_hash_table_insert(reader->threads, GUINT_TO_POINTER(known.thread->record.id),
                            g_memdup2(&known, sizeof known));
    }
    for (guint i = 0; i < recording->sets->len; i++) {
        struct set *set = recording->sets->pdata[i];

        g_hash_table_insert(reader->sets, GUINT_TO_POINTER(set->record.id), set);
    }
    for (guint i = 0; i < recording->modules->len; i++) {
        struct module *module = recording->modules->pdata[i];

        g_hash_table_insert(reader->modules, GUINT_TO_POINTER(module->id), module);
    }
}

static sqlite3_stmt *prepare(const struct piece_reader *reader, const char *sql, int64_t argument,
                             GError **error)
{
    sqlite3_stmt *statement = NULL;

    if (sqlite3_prepare_v2(reader->database, sql, -1, &statement, NULL) == SQLITE_OK)
        sqlite3_bind_int64(statement, 1, argument);
    else
        database_fail(reader->database, error);
    return statement;
}

static bool survey(const struct piece_reader *reader, GError **error)
{
    g_autoptr(sqlite3_stmt) row =
        prepare(reader, "SELECT thread, start, end FROM pieces NOT INDEXED WHERE rowid <= ? ORDER BY rowid",
                reader->recording->last_piece, error);
    int result = SQLITE_ERROR;

    if (!row)
        return false;
    while ((result = sqlite3_step(row)) == SQLITE_ROW) {
        /* Anything else would not sort with the rest of its thread. */
        if (sqlite3_column_type(row, 0) != SQLITE_INTEGER)
            return fail_damaged(error, "a piece has no thread");

        struct known_thread *known = find(reader->threads, sqlite3_column_int64(row, 0));
        if (!known && !excuse_missing(reader, error))
            return false;
        if (!known)
            continue;
        if (known->span.count++ == 0)
            known->span.start = (uint64_t)sqlite3_column_int64(row, 1);
        known->span.end = (uint64_t)sqlite3_column_int64(row, 2);
    }
    return result == SQLITE_DONE || database_fail(reader->database, error);
}

struct piece_reader *pieces_open(const struct recording *recording, enum piece_order order, GError **error)
{
    static const char *const queries[] = {
        [PIECES_BY_THREAD] = "SELECT rowid FROM pieces NOT INDEXED WHERE rowid <= ? ORDER BY thread, rowid",
        [PIECES_BY_END] = "SELECT rowid FROM pieces NOT INDEXED WHERE rowid <= ? ORDER BY end, rowid",
    };
    g_autoptr(PieceReader) reader = g_new0(struct piece_reader, 1);

    reader->recording = recording;
    reader->progress = progress_begin("reading intervals", (uint64_t)recording->last_piece);
    index_rows(reader);
    reader->database = database_reopen(recording, TABLE_BIT(TABLE_PIECES), error);
    if (!reader->database || !checksums_check(reader->database, TABLE_BIT(TABLE_PIECES), error) ||
        !survey(reader, error))
        return NULL;
    reader->numbers = prepare(reader, queries[order], recording->last_piece, error);
    reader->row = reader->numbers ? prepare(reader, "SELECT * FROM pieces WHERE rowid = ?", 0, error) : NULL;
    return reader->row ? g_steal_pointer(&reader) : NULL;
}

void pieces_close(struct piece_reader *reader)
{
    if (!reader)
        return;
    progress_end(&reader->progress);
    sqlite3_finalize(reader->numbers);
    sqlite3_finalize(reader->row);
    sqlite3_close_v2(reader->database);
    g_hash_table_unref(reader->threads);
    g_hash_table_unref(reader->sets);
    g_hash_table_unref(reader->modules);
    g_free(reader);
}

struct piece_span pieces_span(const struct piece_reader *reader, const struct thread *thread)
{
    const struct known_thread *known = find(reader->threads, thread->record.id);

    return known->span;
}

static bool fetch(struct piece_reader *reader, int64_t number, GError **error)
{
    struct stored_piece *piece = &reader->piece;
    sqlite3_stmt *row = reader->row;
    int column = 0;

    sqlite3_reset(row);
    sqlite3_bind_int64(row, 1, number);

    int result = sqlite3_step(row);
    if (result == SQLITE_DONE)
        return fail_damaged(error, "its pieces are out of order");
    if (result != SQLITE_ROW)
        return database_fail(reader->database, error);

    const struct known_thread *known = find(reader->threads, sqlite3_column_int64(row, column++));
    piece->thread = known ? known->thread : NULL;
    piece->record.thread = known ? known->thread->record.id : 0;
    piece->record.start = (uint64_t)sqlite3_column_int64(row, column++);
    piece->record.end = (uint64_t)sqlite3_column_int64(row, column++);
    piece->record.by_clock = sqlite3_column_int64(row, column++);
    piece->record.module = (uint32_t)sqlite3_column_int64(row, column++);
    piece->record.first_slot = (uint32_t)sqlite3_column_int64(row, column++);
    piece->record.block = (uint32_t)sqlite3_column_int64(row, column++);
    piece->module = find(reader->modules, piece->record.module);

    const void *changes = sqlite3_column_blob(row, column);
    piece->changes = cursor_over(changes, changes ? (size_t)sqlite3_column_bytes(row, column) : 0);
    return piece->module || piece->record.module == 0 || excuse_missing(reader, error);
}

struct stored_piece *pieces_next(struct piece_reader *reader, GError **error)
{
    int result = SQLITE_DONE;

    while (reader->numbers && (result = sqlite3_step(reader->numbers)) == SQLITE_ROW) {
        if (!fetch(reader, sqlite3_column_int64(reader->numbers, 0), error))
            return NULL;
        progress_step(&reader->progress);
        if (reader->piece.thread)
            return &reader->piece;
    }
    progress_end(&reader->progress);
    if (result != SQLITE_DONE)
        database_fail(reader->database, error);
    /* Another step would start again. */
    g_clear_pointer(&reader->numbers, sqlite3_finalize);
    return NULL;
}

bool pieces_resolve(const struct piece_reader *reader, const struct change *change, const struct set **set,
                    const struct module **module, GError **error)
{
    *set = find(reader->sets, change->set);
    *module = find(reader->modules, change->module);
    if (*set && (*set)->thread != reader->piece.thread)
        return fail_damaged(error, "a piece holds another thread's counts");
    return (*set && *module) || excuse_missing(reader, error);
}
