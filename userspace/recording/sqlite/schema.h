/* The tables of a recording, which docs/sql.md describes. */
#pragma once

#include <glib.h>
#include <sqlite3.h>

#define SCHEMA_APPLICATION_ID 0x64626d62 /* "dbmb" */
#define SCHEMA_VERSION 2
/* Version 1 lacks only the table of checksums. */
#define SCHEMA_OLDEST_VERSION 1
#define NO_OWNER (-1)

/*
 * These numbers are part of the checksums' ids, and so of the format. A table refers only to those before it.
 */
enum table_id {
    TABLE_INFO,
    TABLE_SOURCES,
    TABLE_EVENTS,
    TABLE_NAMES,
    TABLE_MODULES,
    TABLE_CONTENTS,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_SETS,
    TABLE_PROBES,
    TABLE_COUNTERS,
    TABLE_TICKS,
    TABLE_LOSSES,
    TABLE_TRANSFERS,
    TABLE_PIECES,
    TABLE_TRACE_SETS,
    TABLE_TRACE_LOADS,
    TABLE_TRACE_STREAMS,
    TABLE_TRACE_FRAMES,
    TABLE_TRACE_DATA,
    TABLE_COUNT,
};

struct table_schema {
    const char *name;
    const char *definition; /* the reader insists on these very words, so any change is a new version */
    const char *put;        /* the statement that writes a row */
    /* The column that says whose row it is, for recording/sqlite/checksums.h; or NO_OWNER. */
    int owner_column;
};

extern const struct table_schema schema[TABLE_COUNT];
extern const struct table_schema checksums_schema;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close_v2)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
