/*
 * Finds changed values in a recording. SQLite notices damage to its own structure, but a changed value would
 * pass for an exact count.
 *
 * From format 2 on, the rows of each table are put into *groups* by their owner, such as a process or a set
 * (see struct table_schema). Each group has a checksum, which is the sum of its rows' hashes. A sum can be
 * kept up to date as single rows are replaced, and it shows a row that is missing. If the damage changes who
 * a row's owner seems to be, the true owner's sum is wrong too.
 */
#pragma once

#include "base/error.h"
#include "recording/sqlite/schema.h"

#include <stdint.h>

#define CHECKSUMS_TABLE_BITS 5
G_STATIC_ASSERT(TABLE_COUNT <= 1 << CHECKSUMS_TABLE_BITS);

/* A group's `id` in the table of checksums, as a pointer so that it can be a key of a GHashTable. */
static inline void *checksum_group(enum table_id table, uint32_t owner)
{
    return GSIZE_TO_POINTER((uint64_t)owner << CHECKSUMS_TABLE_BITS | table);
}

static inline enum table_id checksum_group_table(const void *group)
{
    return GPOINTER_TO_SIZE(group) & ((1 << CHECKSUMS_TABLE_BITS) - 1);
}

static inline uint32_t checksum_group_owner(const void *group)
{
    return (uint32_t)(GPOINTER_TO_SIZE(group) >> CHECKSUMS_TABLE_BITS);
}

/* As sqlite3_step(), for a statement that changes `table`. Adds to `changes` how each group's sum changes. */
int checksums_step(sqlite3_stmt *statement, enum table_id table, GHashTable *changes);
/* Writes and forgets the changes. Returns SQLite's result. */
int checksums_store(sqlite3 *database, GHashTable *changes);

/* The set of damaged groups in `tables`, which are TABLE_BIT()s. Always empty in format 1. */
GHashTable *checksums_find_damage(sqlite3 *database, unsigned tables, GError **error);
/* Fails if any group is damaged. For a reader that cannot do without any of the rows. */
bool checksums_check(sqlite3 *database, unsigned tables, GError **error);
/* Checks one row of a table in which each row is a group. `row` has all the columns. */
bool checksums_match_row(enum table_id table, sqlite3_stmt *row);
/* The group of a row of any table. `row` has all the columns. */
void *checksum_group_of_row(enum table_id table, sqlite3_stmt *row);
