/*
 * SQL cannot solve counters or decode instructions, so each view reads a table of a report's rows. Those are
 * made in memory first, so that the recording is untouched whatever befalls the analysis. Then they are
 * copied through a write-ahead log, for the reasons that recording/writer.c gives.
 */
#include "output/views.h"

#include "analysis/report.h"
#include "base/text.h"
#include "recording/database.h"
#include "recording/file_server.h"

#include <errno.h>
#include <signal.h>

#define PATIENCE_MS 2000

/* The first also gives the facts and the notices. */
static const struct {
    const char *name;
    const char *by;
} views[] = {
    {"by_region_thread", "region,thread"}, {"by_region", "region"},
    {"by_function", "function"},           {"by_region_function", "region,function"},
    {"by_function_line", "function,line"},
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

/* Makes the table in memory. Columns' names have only letters, digits and underscores. */
static sqlite3_stmt *prepare_insert(sqlite3 *database, const char *name, const struct table *table,
                                    GError **error)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    sqlite3_stmt *statement = NULL;

    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);

        if (column->name) {
            g_string_append_printf(columns, "%s\"%s\" %s", columns->len ? ", " : "", column->name,
                                   type_of(column->unit));
            g_string_append(values, values->len ? ", ?" : "?");
        }
    }

    g_autofree char *create = g_strdup_printf("CREATE TABLE temp.made_%s (%s)", name, columns->str);
    g_autofree char *insert = g_strdup_printf("INSERT INTO temp.made_%s VALUES (%s)", name, values->str);
    if (execute(database, create, error))
        check(database, sqlite3_prepare_v2(database, insert, -1, &statement, NULL), error);
    return statement;
}

/* The sqlite3 shell prints text as it is. */
static int bind_text(sqlite3_stmt *statement, int position, const char *text)
{
    GString *printable = g_string_new(NULL);

    text_append_printable(printable, text, "\n");
    return sqlite3_bind_text(statement, position, g_string_free(printable, FALSE), -1, g_free);
}

static int bind_cell(sqlite3_stmt *statement, int position, struct cell cell)
{
    switch (cell.type) {
    case CELL_TEXT:
        return bind_text(statement, position, cell.text);
    case CELL_INTEGER:
        return cell.integer > INT64_MAX ? sqlite3_bind_double(statement, position, (double)cell.integer)
                                        : sqlite3_bind_int64(statement, position, (int64_t)cell.integer);
    case CELL_REAL:
        return sqlite3_bind_double(statement, position, cell.real);
    case CELL_FLAG:
        return sqlite3_bind_int(statement, position, cell.flag);
    default:
        return sqlite3_bind_null(statement, position);
    }
}

static int insert_row(sqlite3_stmt *statement, const struct table *table, guint row)
{
    int result = sqlite3_reset(statement), position = 0;

    for (guint i = 0; result == SQLITE_OK && i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);

        if (column->name)
            result = bind_cell(statement, ++position, table_cell(table, row, column));
    }
    return result == SQLITE_OK ? sqlite3_step(statement) : result;
}

static bool make_table(sqlite3 *database, const char *name, const struct table *table, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = prepare_insert(database, name, table, error);

    for (guint i = 0; statement && i < table->rows->len; i++) {
        if (!check(database, insert_row(statement, table, i), error))
            return false;
    }
    return statement != NULL;
}

CELL_GETTER(get_kind, notice, cell_text(notice->kind))
CELL_GETTER(get_text, notice, cell_text(notice->text))

static bool make_remarks(sqlite3 *database, struct document *document, GError **error)
{
    static const struct column columns[] = {{"kind", NULL, UNIT_TEXT, get_kind, 0},
                                            {"text", NULL, UNIT_TEXT, get_text, 0}};
    struct table *notices = document_add_table(document, "notices", NULL);

    TABLE_ADD_COLUMNS(notices, columns);
    for (guint i = 0; i < document->notices->len; i++)
        g_ptr_array_add(notices->rows, &g_array_index(document->notices, struct notice, i));
    return make_table(database, "recording", document->tables->pdata[REPORT_FACTS_INDEX], error) &&
           make_table(database, "notices", notices, error);
}

static bool make_view(sqlite3 *database, const struct recording *recording, size_t index, GError **error)
{
    struct grouping grouping;
    g_autoptr(Join) join =
        grouping_parse(views[index].by, &grouping, error) ? join_new(recording, &grouping, error) : NULL;

    if (!join)
        return false;

    struct table *rows = NULL;
    g_autoptr(Document) document = report_document(join, &rows);
    table_sort(rows, table_find_column(rows, "bytes", NULL));
    return make_table(database, views[index].name, rows, error) &&
           (index > 0 || make_remarks(database, document, error));
}

static bool make_views(sqlite3 *database, const struct recording *recording, GError **error)
{
    if (!execute(database,
                 "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA synchronous = OFF;"
                 "PRAGMA temp_store = MEMORY; BEGIN",
                 error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        if (!make_view(database, recording, i, error))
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

    /* A signal would leave the log beside the recording. */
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

bool views_store(const char *path, GError **error)
{
    g_autoptr(Recording) recording = recording_read(path, error);

    if (!recording)
        return false;

    /* SQLite gives names such as ":memory:" other meanings. */
    g_autofree char *literal = g_strconcat(g_path_is_absolute(path) ? "" : "./", path, NULL);
    g_autoptr(sqlite3) database = NULL;
    int opened = file_server_open(literal, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX);
    bool stored = check(database, opened, error) &&
                  check(database, sqlite3_busy_timeout(database, PATIENCE_MS), error) &&
                  check(database, sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL), error) &&
                  make_views(database, recording, error) && copy_views(database, error);

    if (!stored && error && !g_str_has_prefix((*error)->message, path))
        g_prefix_error(error, "%s: ", path);
    return stored;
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
    sqlite3_int64 size = 0;

    if (!recording || !open_copy(contents, &database, error) || !make_views(database, recording, error) ||
        !copy_all(database, error))
        return false;
    const unsigned char *bytes = sqlite3_serialize(database, "main", &size, SQLITE_SERIALIZE_NOCOPY);
    g_byte_array_append(output, bytes, bytes ? (guint)size : 0);
    return true;
}
