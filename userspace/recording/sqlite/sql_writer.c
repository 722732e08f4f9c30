#include "recording/sqlite/sql_writer.h"

#include "recording/sqlite/checksums.h"
#include "recording/sqlite/network_fs.h"

#define READER_PATIENCE_MS 5000
#define READER_POLL_MS 10

void sql_writer_check_result(struct sql_writer *writer, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE || writer->failure)
        return;
    fail(&writer->failure, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s; choose another place with -o",
         writer->path, sqlite3_errmsg(writer->database));
}

bool sql_writer_report(const struct sql_writer *writer, GError **error)
{
    if (writer->failure)
        g_propagate_error(error, g_error_copy(writer->failure));
    return !writer->failure;
}

void sql_writer_execute(struct sql_writer *writer, const char *sql)
{
    if (!writer->failure)
        sql_writer_check_result(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
}

static int bind_value(sqlite3_stmt *statement, int position, const struct sql_value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, position, (int64_t)value->number);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, position, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, position, value->data, -1, SQLITE_STATIC);
    default:
        return sqlite3_bind_blob64(statement, position, value->data, value->number, SQLITE_STATIC);
    }
}

void sql_writer_put(struct sql_writer *writer, enum table_id table, const struct sql_value *values)
{
    sqlite3_stmt *statement = writer->puts[table];

    for (int i = 0; !writer->failure && i < sqlite3_bind_parameter_count(statement); i++)
        sql_writer_check_result(writer, bind_value(statement, i + 1, &values[i]));
    if (!writer->failure)
        sql_writer_check_result(writer, checksums_step(statement, table, writer->checksum_changes));
    sqlite3_reset(statement);
}

void sql_writer_prepare_puts(struct sql_writer *writer)
{
    for (int i = 0; i < TABLE_COUNT && !writer->failure; i++)
        sql_writer_check_result(
            writer, sqlite3_prepare_v2(writer->database, schema[i].put, -1, &writer->puts[i], NULL));
}

void sql_writer_close(struct sql_writer *writer)
{
    for (int i = 0; i < TABLE_COUNT; i++)
        sqlite3_finalize(g_steal_pointer(&writer->puts[i]));
    sqlite3_close(writer->database);
}

void sql_writer_open(struct sql_writer *writer, const char *path)
{
    /* SQLite gives names such as ":memory:" and "file:x" other meanings. For "" it makes a nameless file. */
    g_autofree char *literal = g_strconcat(!path || g_path_is_absolute(path) ? "" : "./", path, NULL);

    g_free(writer->path);
    writer->path = g_strdup(path ? path : SQL_WRITER_TEMPORARY_NAME);
    sql_writer_check_result(
        writer, network_fs_open(literal, &writer->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW));
    sqlite3_busy_timeout(writer->database, READER_PATIENCE_MS);
}

/* The change of mode is itself journaled. Doing that in memory avoids making one more file. */
void sql_writer_enter_write_ahead_mode(struct sql_writer *writer)
{
    sql_writer_execute(writer,
                       "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = MEMORY;"
                       "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 1");
}

void sql_writer_create_tables(struct sql_writer *writer)
{
    g_autofree char *identity = g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                                SCHEMA_APPLICATION_ID, SCHEMA_VERSION);

    sql_writer_enter_write_ahead_mode(writer);
    sql_writer_execute(writer, "BEGIN");
    sql_writer_execute(writer, identity);
    for (int i = 0; i < TABLE_COUNT; i++)
        sql_writer_execute(writer, schema[i].definition);
    sql_writer_execute(writer, checksums_schema.definition);
    sql_writer_prepare_puts(writer);
}

void sql_writer_commit(struct sql_writer *writer)
{
    if (!writer->failure)
        sql_writer_check_result(writer, checksums_store(writer->database, writer->checksum_changes));
    sql_writer_execute(writer, "COMMIT");
}

void sql_writer_leave_write_ahead_mode(struct sql_writer *writer)
{
    for (int waited = 0; !writer->failure && waited < READER_PATIENCE_MS; waited += READER_POLL_MS) {
        int result = sqlite3_exec(writer->database, "PRAGMA journal_mode = MEMORY", NULL, NULL, NULL);

        if (result != SQLITE_BUSY) {
            sql_writer_check_result(writer, result);
            return;
        }
        sqlite3_sleep(READER_POLL_MS);
    }
}
