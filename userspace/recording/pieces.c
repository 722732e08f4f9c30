#include "recording/pieces.h"

#include "base/progress.h"
#include "recording/row_index.h"
#include "recording/sqlite/checksums.h"
#include "recording/sqlite/database.h"

struct piece_reader {
    const struct recording *recording;
    sqlite3 *database;
    /*
     * `numbers` gives the rowids in the order asked for, and `row` fetches each. Sorting whole rows would
     * copy their blobs, on disk when they are many.
     */
    sqlite3_stmt *numbers;
    sqlite3_stmt *row;
    struct row_index index;
    GHashTable *spans; /* struct piece_span, by the struct thread, for those that have pieces */
    struct stored_piece piece;
    struct progress progress;
};

static bool excuse_missing(const struct piece_reader *reader, GError **error)
{
    return rows_may_be_missing(reader->recording) ||
           fail_damaged(error, "a piece refers to a row that is missing");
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

static bool find_spans(const struct piece_reader *reader, GError **error)
{
    g_autoptr(sqlite3_stmt) row =
        prepare(reader, "SELECT thread, start, end FROM pieces NOT INDEXED WHERE rowid <= ? ORDER BY rowid",
                reader->recording->last_piece, error);
    int result = SQLITE_ERROR;

    if (!row)
        return false;
    while ((result = sqlite3_step(row)) == SQLITE_ROW) {
        /* A thread that is stored as text or as a real number would not sort with its other pieces. */
        if (sqlite3_column_type(row, 0) != SQLITE_INTEGER)
            return fail_damaged(error, "a piece has no thread");

        struct thread *thread = row_index_find(reader->index.threads, sqlite3_column_int64(row, 0));
        if (!thread && !excuse_missing(reader, error))
            return false;
        if (!thread)
            continue;
        struct piece_span *span = g_hash_table_lookup(reader->spans, thread);
        if (!span) {
            span = g_new0(struct piece_span, 1);
            span->start = (uint64_t)sqlite3_column_int64(row, 1);
            g_hash_table_insert(reader->spans, thread, span);
        }
        span->count++;
        span->end = (uint64_t)sqlite3_column_int64(row, 2);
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
    reader->index = row_index_new(recording);
    reader->spans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->database = database_reopen(recording->path, recording->identity, TABLE_BIT(TABLE_PIECES), error);
    if (!reader->database || !checksums_check(reader->database, TABLE_BIT(TABLE_PIECES), error) ||
        !find_spans(reader, error))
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
    row_index_clear(&reader->index);
    g_hash_table_unref(reader->spans);
    g_free(reader);
}

struct piece_span pieces_span(const struct piece_reader *reader, const struct thread *thread)
{
    const struct piece_span *span = g_hash_table_lookup(reader->spans, thread);

    return span ? *span : (struct piece_span){0};
}

/* Fills in reader->piece. Its thread is NULL if the recording lacks that thread. */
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

    piece->thread = row_index_find(reader->index.threads, sqlite3_column_int64(row, column++));
    piece->record.thread = piece->thread ? piece->thread->record.id : 0;
    piece->record.start = (uint64_t)sqlite3_column_int64(row, column++);
    piece->record.end = (uint64_t)sqlite3_column_int64(row, column++);
    piece->record.by_clock = sqlite3_column_int64(row, column++);
    piece->record.module = (uint32_t)sqlite3_column_int64(row, column++);
    piece->record.first_counter = (uint32_t)sqlite3_column_int64(row, column++);
    piece->record.block = (uint32_t)sqlite3_column_int64(row, column++);
    piece->module = row_index_find(reader->index.modules, piece->record.module);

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
    /* Stepping a statement that is done would start it again. */
    g_clear_pointer(&reader->numbers, sqlite3_finalize);
    return NULL;
}

bool pieces_resolve(const struct piece_reader *reader, const struct change *change, const struct set **set,
                    const struct module **module, GError **error)
{
    *set = row_index_find(reader->index.sets, change->set);
    *module = row_index_find(reader->index.modules, change->module);
    if (*set && (*set)->thread != reader->piece.thread)
        return fail_damaged(error, "a piece holds another thread's counts");
    return (*set && *module) || excuse_missing(reader, error);
}
