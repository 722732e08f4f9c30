/* Makes sqlite3.h declare the hook that shows each row before and after a change. */
#define SQLITE_ENABLE_PREUPDATE_HOOK

#include "recording/sqlite/checksums.h"

#include "recording/sqlite/database.h"

#include <xxhash.h>

/* Sums have 62 bits, so that SQL can add two. It would turn an overflow into a real number. */
#define SUM_MASK 0x3fffffffffffffff

typedef int value_getter(sqlite3 *database, int column, sqlite3_value **value);

struct change_hook {
    enum table_id table;
    GHashTable *changes;
};

static uint64_t hash_value(sqlite3_value *value, uint64_t hash)
{
    int type = sqlite3_value_type(value);

    /* SQLite stores a whole number in a REAL column as an integer, and hands it over as either. */
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
        struct {
            int64_t whole;
            double real;
        } number = {sqlite3_value_int64(value), sqlite3_value_double(value)};

        return XXH3_64bits_withSeed(&number, sizeof number, hash);
    }

    const void *bytes = sqlite3_value_blob(value);
    return XXH3_64bits_withSeed(bytes, bytes ? (size_t)sqlite3_value_bytes(value) : 0, hash + (uint64_t)type);
}

/* A sum of 0 is removed. So after the stored checksums are subtracted, only the damaged groups are left. */
static void add_to_sum(GHashTable *sums, void *group, uint64_t amount)
{
    uint64_t sum = (GPOINTER_TO_SIZE(g_hash_table_lookup(sums, group)) + amount) & SUM_MASK;

    if (sum)
        g_hash_table_insert(sums, group, GSIZE_TO_POINTER(sum));
    else
        g_hash_table_remove(sums, group);
}

/* ---- Writing ---- */

/* `sign` is 1 to add the row to its group, and UINT64_MAX to take it out. */
static void add_changed_row(const struct change_hook *hook, sqlite3 *database, value_getter *get,
                            uint64_t sign)
{
    uint64_t hash = 0;
    uint32_t owner = 0;
    sqlite3_value *value = NULL;

    for (int i = 0; i < sqlite3_preupdate_count(database) && get(database, i, &value) == SQLITE_OK; i++) {
        if (i == schema[hook->table].owner_column)
            owner = (uint32_t)sqlite3_value_int64(value);
        hash = hash_value(value, hash);
    }
    add_to_sum(hook->changes, checksum_group(hook->table, owner), sign * hash);
}

/* SQLite calls this for each row that a statement changes, including the one that a REPLACE drops. */
static void before_change(void *hook, sqlite3 *database, int operation, const char *name G_GNUC_UNUSED,
                          const char *table G_GNUC_UNUSED, sqlite3_int64 old_key G_GNUC_UNUSED,
                          sqlite3_int64 new_key G_GNUC_UNUSED)
{
    if (operation != SQLITE_INSERT)
        add_changed_row(hook, database, sqlite3_preupdate_old, UINT64_MAX);
    if (operation != SQLITE_DELETE)
        add_changed_row(hook, database, sqlite3_preupdate_new, 1);
}

int checksums_step(sqlite3_stmt *statement, enum table_id table, GHashTable *changes)
{
    struct change_hook hook = {table, changes};

    sqlite3_preupdate_hook(sqlite3_db_handle(statement), before_change, &hook);
    int result = sqlite3_step(statement);
    sqlite3_preupdate_hook(sqlite3_db_handle(statement), NULL, NULL);
    return result;
}

int checksums_store(sqlite3 *database, GHashTable *changes)
{
    g_autoptr(sqlite3_stmt) put = NULL;
    int result = sqlite3_prepare_v2(database, checksums_schema.put, -1, &put, NULL);
    GHashTableIter groups;
    void *group, *change;

    g_hash_table_iter_init(&groups, changes);
    while (result == SQLITE_OK && g_hash_table_iter_next(&groups, &group, &change)) {
        sqlite3_bind_int64(put, 1, (int64_t)GPOINTER_TO_SIZE(group));
        sqlite3_bind_int64(put, 2, (int64_t)GPOINTER_TO_SIZE(change));
        sqlite3_bind_int64(put, 3, SUM_MASK);
        sqlite3_step(put);
        result = sqlite3_reset(put);
    }
    g_hash_table_remove_all(changes);
    return result;
}

/* ---- Reading ---- */

void *checksum_group_of_row(enum table_id table, sqlite3_stmt *row)
{
    int column = schema[table].owner_column;

    return checksum_group(table, column == NO_OWNER ? 0 : (uint32_t)sqlite3_column_int64(row, column));
}

static uint64_t hash_row(sqlite3_stmt *row)
{
    uint64_t hash = 0;

    for (int i = 0; i < sqlite3_column_count(row); i++)
        hash = hash_value(sqlite3_column_value(row, i), hash);
    return hash;
}

static bool add_rows(sqlite3 *database, enum table_id table, GHashTable *sums, GError **error)
{
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = database_select_all(database, table, &row);

    while (row && (result = sqlite3_step(row)) == SQLITE_ROW)
        add_to_sum(sums, checksum_group_of_row(table, row), hash_row(row));
    return result == SQLITE_DONE || database_fail(database, error);
}

static bool subtract_checksums(sqlite3 *database, unsigned tables, GHashTable *sums, GError **error)
{
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = sqlite3_prepare_v2(database, "SELECT id, sum FROM checksums", -1, &row, NULL);

    while (row && (result = sqlite3_step(row)) == SQLITE_ROW) {
        void *group = GSIZE_TO_POINTER(sqlite3_column_int64(row, 0));

        if (tables & TABLE_BIT(checksum_group_table(group)))
            add_to_sum(sums, group, -(uint64_t)sqlite3_column_int64(row, 1));
    }
    return result == SQLITE_DONE || database_fail(database, error);
}

GHashTable *checksums_find_damage(sqlite3 *database, unsigned tables, GError **error)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);

    if (!database_has_checksums(database))
        return g_steal_pointer(&sums);
    for (int i = 0; i < TABLE_COUNT; i++) {
        if (tables & TABLE_BIT(i) && !add_rows(database, i, sums, error))
            return NULL;
    }
    return subtract_checksums(database, tables, sums, error) ? g_steal_pointer(&sums) : NULL;
}

bool checksums_check(sqlite3 *database, unsigned tables, GError **error)
{
    g_autoptr(GHashTable) damaged = checksums_find_damage(database, tables, error);

    return damaged && (g_hash_table_size(damaged) == 0 || fail_damaged(error, "a checksum does not match"));
}

bool checksums_match_row(enum table_id table, sqlite3_stmt *row)
{
    sqlite3 *database = sqlite3_db_handle(row);
    g_autoptr(sqlite3_stmt) sum = NULL;

    if (!database_has_checksums(database))
        return true;
    sqlite3_prepare_v2(database, "SELECT sum FROM checksums WHERE id = ?", -1, &sum, NULL);
    sqlite3_bind_int64(sum, 1, (int64_t)GPOINTER_TO_SIZE(checksum_group_of_row(table, row)));
    return sqlite3_step(sum) == SQLITE_ROW &&
           (uint64_t)sqlite3_column_int64(sum, 0) == (hash_row(row) & SUM_MASK);
}
