/*
 * libFuzzer's mutator for recordings. SQLite refuses most files with changed bytes, so most changes are made
 * to rows, through SQLite.
 */
#include "recording/sqlite/schema.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define GROWTH 64

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static int64_t mutate_integer(int64_t value, GRand *random)
{
    if (g_rand_boolean(random))
        return g_rand_int_range(random, -1, 12);
    LLVMFuzzerMutate((uint8_t *)&value, sizeof value, sizeof value);
    return value;
}

static void bind_mutated(sqlite3_stmt *put, sqlite3_stmt *row, int column, GRand *random)
{
    int type = sqlite3_column_type(row, column);

    if (type == SQLITE_INTEGER) {
        sqlite3_bind_int64(put, column + 1, mutate_integer(sqlite3_column_int64(row, column), random));
    } else if (type == SQLITE_FLOAT) {
        double value = sqlite3_column_double(row, column);

        LLVMFuzzerMutate((uint8_t *)&value, sizeof value, sizeof value);
        sqlite3_bind_double(put, column + 1, value);
    } else {
        const void *old = sqlite3_column_blob(row, column);
        size_t size = (size_t)sqlite3_column_bytes(row, column);
        uint8_t *bytes = g_malloc0(size + GROWTH);

        if (old)
            memcpy(bytes, old, size);
        sqlite3_bind_blob64(put, column + 1, bytes, LLVMFuzzerMutate(bytes, size, size + GROWTH), g_free);
    }
}

static sqlite3_stmt *prepare(sqlite3 *database, char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    g_free(sql);
    return statement;
}

/* Changes one value of a random row. If that value is its key, the result is a second row. */
static bool mutate_row(sqlite3 *database, GRand *random)
{
    const char *table = schema[g_rand_int_range(random, 0, TABLE_COUNT)].name;
    g_autoptr(sqlite3_stmt) row = prepare(
        database, g_strdup_printf("SELECT * FROM %s LIMIT 1 OFFSET %u %% (SELECT max(count(*), 1) FROM %s)",
                                  table, g_rand_int(random), table));

    if (!row || sqlite3_step(row) != SQLITE_ROW)
        return false;

    int count = sqlite3_column_count(row);
    g_autoptr(GString) marks = g_string_new("?");
    for (int i = 1; i < count; i++)
        g_string_append(marks, ", ?");

    g_autoptr(sqlite3_stmt) put =
        prepare(database, g_strdup_printf("REPLACE INTO %s VALUES (%s)", table, marks->str));
    if (!put)
        return false;
    for (int i = 0; i < count; i++)
        sqlite3_bind_value(put, i + 1, sqlite3_column_value(row, i));
    bind_mutated(put, row, g_rand_int_range(random, 0, count), random);
    sqlite3_reset(row);
    return sqlite3_step(put) == SQLITE_DONE;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(sqlite3) database = NULL;
    sqlite3_int64 new_size = 0;

    sqlite3_open(":memory:", &database);
    sqlite3_deserialize(database, "main", data, (sqlite3_int64)size, (sqlite3_int64)max_size, 0);
    /* In format 1, without checksums, the changed row gets past the loader. */
    if (g_rand_int_range(random, 0, 8) == 0)
        sqlite3_exec(database, "DROP TABLE checksums; PRAGMA user_version = 1", NULL, NULL, NULL);
    if (g_rand_int_range(random, 0, 8) && mutate_row(database, random) &&
        sqlite3_serialize(database, "main", &new_size, SQLITE_SERIALIZE_NOCOPY))
        return (size_t)new_size;
    return LLVMFuzzerMutate(data, size, max_size);
}
