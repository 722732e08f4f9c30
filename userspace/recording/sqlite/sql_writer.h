/*
 * The SQLite connection through which recording/writer.c writes. It keeps the checksums up to date.
 *
 * A recording is in write-ahead mode while it is written. After a kill, a rollback journal would have to be
 * played back, which a reader without write access cannot do; and a slow reader would hold up the collector.
 * Every commit is also copied into the main file, so a copy of that alone is up to date. Nothing is synced:
 * the collector must not wait for the disk, and the kernel keeps what a killed process wrote.
 */
#pragma once

#include "base/error.h"
#include "recording/sqlite/schema.h"

#include <stdint.h>

#define SQL_WRITER_TEMPORARY_NAME "the temporary copy of the recording (see TMPDIR)"

struct sql_writer {
    char *path; /* for messages */
    sqlite3 *database;
    sqlite3_stmt *puts[TABLE_COUNT];
    GHashTable *checksum_changes; /* since the last commit */
    GError *failure;              /* the first; after it, nothing more is written */
};

/* `path` exists. With NULL it opens a nameless temporary file. */
void sql_writer_open(struct sql_writer *writer, const char *path);
/* Closes only the database, so that another can be opened. */
void sql_writer_close(struct sql_writer *writer);

/* Sets up an empty database for sql_writer_put(), and leaves a transaction open. */
void sql_writer_create_tables(struct sql_writer *writer);
/* Makes sql_writer_put() work on a database that has its tables already. */
void sql_writer_prepare_puts(struct sql_writer *writer);
void sql_writer_enter_write_ahead_mode(struct sql_writer *writer);
/* Waits some seconds for readers. If one stays, the recording is complete but still in write-ahead mode. */
void sql_writer_leave_write_ahead_mode(struct sql_writer *writer);

void sql_writer_execute(struct sql_writer *writer, const char *sql);
/* Stores the checksums and commits. It begins no new transaction. */
void sql_writer_commit(struct sql_writer *writer);

/* Takes the result of a call of SQLite, and keeps it if it is the first failure. */
void sql_writer_check_result(struct sql_writer *writer, int result);
/* False, with a copy of the failure, if there has been one. */
bool sql_writer_report(const struct sql_writer *writer, GError **error);

/* The value of one column. It points to text or bytes, and does not copy them. */
struct sql_value {
    int type;
    uint64_t number; /* or the size of a blob */
    const void *data;
    double real;
};

static inline struct sql_value sql_integer(uint64_t number)
{
    return (struct sql_value){.type = SQLITE_INTEGER, .number = number};
}

static inline struct sql_value sql_real(double number)
{
    return (struct sql_value){.type = SQLITE_FLOAT, .real = number};
}

static inline struct sql_value sql_text(const char *string)
{
    return (struct sql_value){.type = SQLITE_TEXT, .data = string ? string : ""};
}

static inline struct sql_value sql_blob(const void *data, size_t size)
{
    return (struct sql_value){.type = SQLITE_BLOB, .number = size, .data = size ? data : ""};
}

static inline struct sql_value sql_bytes(GBytes *bytes)
{
    return sql_blob(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

/* `values` has one for each parameter of the table's `put` statement. */
void sql_writer_put(struct sql_writer *writer, enum table_id table, const struct sql_value *values);
