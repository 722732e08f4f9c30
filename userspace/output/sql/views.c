/*
 * SQL cannot solve counters or decode instructions, so each view reads a stored table of a report's rows.
 * Those get there in three steps, so that the recording stays whole whatever happens to the analysis:
 *
 * 1. The rows are made as plain bytes, which another process can do.
 * 2. The bytes are parsed into temporary tables in memory, named made_VIEW.
 * 3. One transaction copies those into the file as stored_VIEW. It goes through a write-ahead log, for the
 *    reasons that recording/writer.c gives.
 */
#include "output/sql/views.h"

#include "analysis/report/report.h"
#include "base/cursor.h"
#include "base/text.h"
#include "recording/sqlite/database.h"
#include "recording/sqlite/network_fs.h"

#include <errno.h>
#include <signal.h>

/* How long to wait for another program's lock on the file. */
#define PATIENCE_MS 2000
/* What errors call the bytes of the rows. */
#define ROWS_NAME "what was read of it"

/* The report of the first view also gives the views `recording` and `notices`. */
static const struct {
    const char *name;
    const char *by;
    bool has_same_places; /* as the view before it */
} views[] = {
    {"by_region_thread", "region,thread", false}, {"by_region", "region", true},
    {"by_function", "function", false},           {"by_region_function", "region,function", true},
    {"by_function_line", "function,line", false},
};

static bool check(sqlite3 *database, int result, GError **error)
{
    return result == SQLITE_OK || result == SQLITE_DONE ||
           fail(error, DBMBPF_ERROR_SYSTEM,
                "cannot store the SQL views: %s; it and its folder must be writable, have room, and not be "
                "in use",
                sqlite3_errmsg(database));
}

static bool execute(sqlite3 *database, const char *sql, GError **error)
{
    return check(database, sqlite3_exec(database, sql, NULL, NULL, NULL), error);
}

static const char *type_of(enum unit unit)
{
    if (unit == UNIT_TEXT || unit == UNIT_PATH)
        return "TEXT";
    return unit == UNIT_SHARE || unit == UNIT_BYTES_PER_SECOND ? "REAL" : "NUMERIC";
}

/* Reads the columns from `rows`, creates the temporary table, and returns a statement that inserts a row. */
static sqlite3_stmt *prepare_insert(sqlite3 *database, const char *name, struct cursor *rows, GError **error)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    sqlite3_stmt *statement = NULL;

    for (const char *column; *(column = cursor_string(rows));) {
        if (column[strspn(column, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
            cursor_fail(rows, "a column has a strange name");
        g_string_append_printf(columns, "%s\"%s\" %s", columns->len ? ", " : "", column,
                               type_of((enum unit)cursor_uleb(rows)));
        g_string_append(values, values->len ? ", ?" : "?");
    }
    if (!cursor_check(rows, ROWS_NAME, error))
        return NULL;

    g_autofree char *create = g_strdup_printf("CREATE TABLE temp.made_%s (%s)", name, columns->str);
    g_autofree char *insert = g_strdup_printf("INSERT INTO temp.made_%s VALUES (%s)", name, values->str);
    if (execute(database, create, error))
        check(database, sqlite3_prepare_v2(database, insert, -1, &statement, NULL), error);
    return statement;
}

/* The sqlite3 shell prints text as it is, so control characters are escaped here. */
static int bind_text(sqlite3_stmt *statement, int position, const char *text)
{
    GString *printable = g_string_new(NULL);

    text_append_printable(printable, text, "\n");
    return sqlite3_bind_text(statement, position, g_string_free(printable, FALSE), -1, g_free);
}

/* Reads one cell as append_cell() wrote it. */
static int bind_cell(sqlite3_stmt *statement, int position, struct cursor *rows)
{
    uint64_t integer = 0;
    double real = 0;

    switch (cursor_uleb(rows)) {
    case CELL_TEXT:
        return bind_text(statement, position, cursor_string(rows));
    case CELL_INTEGER:
    case CELL_FLAG:
        integer = cursor_uleb(rows);
        return integer > INT64_MAX ? sqlite3_bind_double(statement, position, (double)integer)
                                   : sqlite3_bind_int64(statement, position, (int64_t)integer);
    case CELL_REAL:
        cursor_copy(rows, &real, sizeof(real));
        return sqlite3_bind_double(statement, position, real);
    default:
        return sqlite3_bind_null(statement, position);
    }
}

static int insert_row(sqlite3_stmt *statement, struct cursor *rows)
{
    int result = sqlite3_reset(statement);

    for (int i = 1; result == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++)
        result = bind_cell(statement, i, rows);
    return result == SQLITE_OK ? sqlite3_step(statement) : result;
}

static bool make_table(sqlite3 *database, const char *name, struct cursor *rows, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = prepare_insert(database, name, rows, error);

    for (uint32_t left = cursor_count(rows); statement && left && !rows->fault; left--) {
        if (!check(database, insert_row(statement, rows), error))
            return false;
    }
    return statement && cursor_check(rows, ROWS_NAME, error);
}

static void append_cell(GByteArray *output, struct cell cell)
{
    bytes_append_uleb(output, cell.type);
    if (cell.type == CELL_TEXT)
        bytes_append_string(output, cell.text);
    else if (cell.type == CELL_REAL)
        g_byte_array_append(output, (const guint8 *)&cell.real, sizeof(cell.real));
    else if (cell.type != CELL_EMPTY)
        bytes_append_uleb(output, cell.type == CELL_FLAG ? cell.flag : cell.integer);
}

/* Appends each column's name and unit, then an empty name, the number of rows, and the rows' cells. */
static void append_table(GByteArray *output, const struct table *table)
{
    for (guint i = 0; i < table->columns->len; i++) {
        if (table_column(table, i)->name) {
            bytes_append_string(output, table_column(table, i)->name);
            bytes_append_uleb(output, table_column(table, i)->unit);
        }
    }
    bytes_append_string(output, "");
    bytes_append_uleb(output, table->rows->len);
    for (guint row = 0; row < table->rows->len; row++) {
        for (guint i = 0; i < table->columns->len; i++) {
            if (table_column(table, i)->name)
                append_cell(output, table_cell(table, row, table_column(table, i)));
        }
    }
}

CELL_GETTER(get_kind, notice, cell_text(notice->kind))
CELL_GETTER(get_text, notice, cell_text(notice->text))

/* Appends the table of facts, and the notices as a table. */
static void append_remarks(GByteArray *output, struct document *document)
{
    static const struct column columns[] = {{"kind", NULL, UNIT_TEXT, get_kind, 0},
                                            {"text", NULL, UNIT_TEXT, get_text, 0}};
    struct table *notices = document_add_table(document, "notices", NULL);

    TABLE_ADD_COLUMNS(notices, columns);
    for (guint i = 0; i < document->notices->len; i++)
        g_ptr_array_add(notices->rows, &g_array_index(document->notices, struct notice, i));
    append_table(output, document->tables->pdata[REPORT_FACTS_INDEX]);
    append_table(output, notices);
}

static void append_view(GByteArray *output, struct join *join, bool with_remarks)
{
    struct table *rows = NULL;
    g_autoptr(Document) document = report_document(join, &rows);

    table_sort(rows, table_find_column(rows, "bytes", NULL));
    if (with_remarks)
        append_remarks(output, document);
    append_table(output, rows);
}

bool views_make_rows(const struct recording *recording, GByteArray *output, GError **error)
{
    g_autoptr(Join) join = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        if (!views[i].has_same_places)
            g_clear_pointer(&join, join_free);
        if (join ? !join_regroup(join, views[i].by, error)
                 : !(join = join_new_by(recording, views[i].by, error)))
            return false;
        append_view(output, join, i == 0);
    }
    return true;
}

static bool make_views(sqlite3 *database, struct cursor rows, GError **error)
{
    if (!execute(database,
                 "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA synchronous = OFF;"
                 "PRAGMA temp_store = MEMORY; BEGIN",
                 error) ||
        !make_table(database, "recording", &rows, error) || !make_table(database, "notices", &rows, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        if (!make_table(database, views[i].name, &rows, error))
            return false;
    }
    return execute(database, "COMMIT", error);
}

static bool copy_view(sqlite3 *database, const char *name, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("DROP VIEW IF EXISTS main.%1$s; DROP TABLE IF EXISTS main.stored_%1$s;"
                        "CREATE TABLE main.stored_%1$s AS SELECT * FROM temp.made_%1$s;"
                        "CREATE VIEW main.%1$s AS SELECT * FROM stored_%1$s",
                        name);

    return execute(database, sql, error);
}

static bool copy_all(sqlite3 *database, GError **error)
{
    bool copied = execute(database, "BEGIN IMMEDIATE", error) && copy_view(database, "recording", error) &&
                  copy_view(database, "notices", error);

    for (size_t i = 0; copied && i < G_N_ELEMENTS(views); i++)
        copied = copy_view(database, views[i].name, error);
    return copied && execute(database, "COMMIT", error);
}

static bool copy_views(sqlite3 *database, GError **error)
{
    sigset_t all, before;

    /* A signal that ended the process now would leave the log beside the recording. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);

    bool copied =
        execute(database, "PRAGMA main.journal_mode = MEMORY; PRAGMA main.journal_mode = WAL", error) &&
        copy_all(database, error);
    /* If these fail, the recording is still whole, with its log beside it. */
    execute(database, "ROLLBACK", NULL);
    execute(database, "PRAGMA main.journal_mode = MEMORY", NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return copied;
}

bool views_store(const char *path, GBytes *rows, GError **error)
{
    /* SQLite gives names such as ":memory:" other meanings. */
    g_autofree char *literal = g_strconcat(g_path_is_absolute(path) ? "" : "./", path, NULL);
    g_autoptr(sqlite3) database = NULL;
    int opened = network_fs_open(literal, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX);

    return check(database, opened, error) &&
           check(database, sqlite3_busy_timeout(database, PATIENCE_MS), error) &&
           check(database, sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL), error) &&
           make_views(database, cursor_over_bytes(rows), error) && copy_views(database, error);
}

static bool open_copy(GBytes *contents, sqlite3 **database, GError **error)
{
    sqlite3_int64 size = (sqlite3_int64)g_bytes_get_size(contents);

    int opened = sqlite3_open(":memory:", database);
    if (!check(*database, opened, error))
        return false;
    unsigned char *copy = sqlite3_malloc64((sqlite3_uint64)size);
    if (!copy)
        return fail_errno(error, ENOMEM, "cannot copy the recording");
    memcpy(copy, g_bytes_get_data(contents, NULL), (size_t)size);
    return check(*database,
                 sqlite3_deserialize(*database, "main", copy, size, size,
                                     SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE),
                 error);
}

bool views_add_to_copy(const char *name, GBytes *contents, GByteArray *output, GError **error)
{
    g_autoptr(Recording) recording = recording_read_bytes(name, contents, error);
    g_autoptr(sqlite3) database = NULL;
    g_autoptr(GByteArray) rows = g_byte_array_new();
    sqlite3_int64 size = 0;

    if (!recording || !views_make_rows(recording, rows, error) || !open_copy(contents, &database, error) ||
        !make_views(database, cursor_over(rows->data, rows->len), error) || !copy_all(database, error))
        return false;
    const unsigned char *bytes = sqlite3_serialize(database, "main", &size, SQLITE_SERIALIZE_NOCOPY);
    g_byte_array_append(output, bytes, bytes ? (guint)size : 0);
    return true;
}
