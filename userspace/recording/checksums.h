/*
 * SQLite notices damage to its own structure, but not a changed value, which would pass for an exact count.
 * So from format 2 on the rows of each table are grouped by their owner (see struct table_schema), and each
 * group has a checksum: the sum of its rows' hashes. A sum can be kept up to date as single rows are
 * replaced, also shows a row that is missing, and blames the true owner even if the damage changed who that
 * seems to be.
 *
 * Private to this folder.
 */
#pragma once

#include "base/error.h"
#include "recording/schema.h"

#include <stdint.h>

#define CHECKSUMS_TABLE_BITS 5
G_STATIC_ASSERT(TABLE_COUNT <= 1 << CHECKSUMS_TABLE_BITS);

/* Its `id` in the table of checksums, as a key for GLib's. */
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

/* Steps a statement that changes `table`, and adds to `changes`, by group, what that does to the checksums.
 */
int checksums_step(sqlite3_stmt *statement, enum table_id table, GHashTable *changes);
/* Writes and forgets the changes. Returns SQLite's result. */
int checksums_store(sqlite3 *database, GHashTable *changes);

/* The set of damaged groups in `tables`, which are TABLE_BIT()s. Always empty in format 1. */
GHashTable *checksums_find_damage(sqlite3 *database, unsigned tables, GError **error);
/* The same for a reader that cannot do without any of the rows. */
bool checksums_check(sqlite3 *database, unsigned tables, GError **error);
/* For a table in which each row is a group. `row` has all its columns. */
bool checksums_match_row(enum table_id table, sqlite3_stmt *row);
/* The group of such a row, of any table. */
void *checksum_group_of_row(enum table_id table, sqlite3_stmt *row);
