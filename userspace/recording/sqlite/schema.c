#include "recording/sqlite/schema.h"

#define TABLE(name, owner_column, columns, put)                                                              \
    {                                                                                                        \
        name, "CREATE TABLE " name " (" columns ")", put, owner_column                                       \
    }

const struct table_schema schema[TABLE_COUNT] = {
    [TABLE_INFO] = TABLE(
        "info", NO_OWNER,
        "id INTEGER PRIMARY KEY, finished INT, started_us INT, duration_ns INT, scope INT, "
        "command TEXT, pid INT, cgroup TEXT, mode INT, every INT, budget REAL, burst_share REAL, "
        "overhead REAL, host TEXT, tsc_hz INT, tick_hz INT, why_no_ticks TEXT, region_filter TEXT, "
        "ending TEXT, interval INT, has_targets INT, identity TEXT, has_traces INT, trace_filter TEXT",
        "REPLACE INTO info VALUES (1, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_SOURCES] = TABLE("sources", NO_OWNER,
                            "id INTEGER PRIMARY KEY, identity TEXT, path TEXT, host TEXT, finished INT, "
                            "started_us INT, duration_ns INT, tick_hz INT, burst_share REAL",
                            "INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_EVENTS] =
        TABLE("events", NO_OWNER, "id INTEGER PRIMARY KEY, name TEXT, period INT, is_instructions INT",
              "REPLACE INTO events VALUES (?, ?, ?, ?)"),
    [TABLE_NAMES] = TABLE("names", NO_OWNER, "region INTEGER PRIMARY KEY, name TEXT",
                          "INSERT OR IGNORE INTO names VALUES (?, ?)"),
    [TABLE_MODULES] = TABLE("modules", 0, "id INTEGER PRIMARY KEY, build_id TEXT UNIQUE, path TEXT",
                            "INSERT INTO modules VALUES (?, ?, ?)"),
    [TABLE_CONTENTS] = TABLE("contents", 0, "module INTEGER PRIMARY KEY, notes BLOB, code BLOB, lines BLOB",
                             "REPLACE INTO contents VALUES (?, ?, ?, ?)"),
    [TABLE_PROCESSES] =
        TABLE("processes", 0,
              "id INTEGER PRIMARY KEY, parent INT, pid INT, name TEXT, whole INT, still_running INT, "
              "counted_ns INT, source INT",
              "REPLACE INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_THREADS] =
        TABLE("threads", 1, "id INTEGER PRIMARY KEY, process INT, tid INT, name TEXT, sharers INT",
              "REPLACE INTO threads VALUES (?, ?, ?, ?, ?)"),
    [TABLE_SETS] = TABLE(
        "sets", 1,
        "id INTEGER PRIMARY KEY, thread INT, parent INT, region INT, sample INT, entries INT, "
        "counted_entries INT, cycles INT, borrowed INT, open_at_start INT, open_at_end INT, latencies BLOB",
        "REPLACE INTO sets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_PROBES] = TABLE("probes", 0, "set_id INTEGER PRIMARY KEY, entries INT, latencies BLOB",
                           "REPLACE INTO probes VALUES (?, ?, ?)"),
    [TABLE_COUNTERS] = TABLE("counters", 0, "set_id INT, module INT, slots BLOB, UNIQUE (set_id, module)",
                             "REPLACE INTO counters VALUES (?, ?, ?)"),
    [TABLE_TICKS] = TABLE("ticks", 0,
                          "process INT, set_id INT, event INT, place INT, module INT, block INT, file TEXT, "
                          "function TEXT, address INT, count INT, "
                          "UNIQUE (process, set_id, event, place, module, block, file, function, address)",
                          "INSERT INTO ticks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                          "ON CONFLICT DO UPDATE SET count = count + excluded.count"),
    [TABLE_LOSSES] = TABLE("losses", 0,
                           "process INT, name TEXT, detail TEXT, count INT, source INT, "
                           "UNIQUE (process, name, detail, source)",
                           "REPLACE INTO losses VALUES (?, ?, ?, ?, ?)"),
    [TABLE_TRANSFERS] = TABLE(
        "transfers", 1,
        "id INTEGER PRIMARY KEY, set_id INT, module INT, site INT, target_module INT, target_file TEXT, "
        "target_function TEXT, target_offset INT, target_address INT, count INT, repeats INT",
        "REPLACE INTO transfers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_PIECES] = TABLE(
        "pieces", 0,
        "thread INT, start INT, end INT, by_clock INT, module INT, first_slot INT, block INT, changes BLOB",
        "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?)"),
    [TABLE_TRACE_SETS] = TABLE("trace_sets", NO_OWNER, "set_id INTEGER PRIMARY KEY, slot INT",
                               "INSERT INTO trace_sets VALUES (?, ?)"),
    [TABLE_TRACE_LOADS] =
        TABLE("trace_loads", NO_OWNER, "process INT, number INT, module INT, bias INT, time INT",
              "INSERT INTO trace_loads VALUES (?, ?, ?, ?, ?)"),
    [TABLE_TRACE_STREAMS] = TABLE("trace_streams", NO_OWNER, "id INTEGER PRIMARY KEY, thread INT, gaps INT",
                                  "REPLACE INTO trace_streams VALUES (?, ?, ?)"),
    [TABLE_TRACE_FRAMES] =
        TABLE("trace_frames", NO_OWNER,
              "id INTEGER PRIMARY KEY, stream INT, time INT, chunks INT, size INT, stored INT",
              "INSERT INTO trace_frames VALUES (NULL, ?, ?, ?, ?, ?)"),
    /* The bytes are a table of their own, so that frames can be listed and checked without reading them. */
    [TABLE_TRACE_DATA] = TABLE("trace_data", 0, "frame INTEGER PRIMARY KEY, data BLOB",
                               "INSERT INTO trace_data VALUES (last_insert_rowid(), ?)"),
};

const struct table_schema checksums_schema =
    TABLE("checksums", NO_OWNER, "id INTEGER PRIMARY KEY, sum INT",
          "INSERT INTO checksums VALUES (?1, ?2) ON CONFLICT DO UPDATE SET sum = (sum + ?2) & ?3");
