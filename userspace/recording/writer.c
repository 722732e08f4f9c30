/*
 * A recording is in write-ahead mode while it is written. After a kill, a rollback journal would have to be
 * played back, which a reader without write access cannot do; and a slow reader would hold up the collector.
 * Every commit is also copied into the main file, so a copy of that alone is up to date. Nothing is synced:
 * the collector must not wait for the disk, and the kernel keeps what a killed process wrote.
 */
#include "recording/writer.h"

#include "recording/checksums.h"
#include "recording/file_server.h"
#include "recording/sparse.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define READER_PATIENCE_MS 5000
#define READER_POLL_MS 10
/* The two bytes of SQLite's header that are 2 in write-ahead mode, and otherwise 1. */
#define HEADER_JOURNAL_MODE 18
#define TEMPORARY_NAME "the temporary copy of the recording (see TMPDIR)"

static const char *const suffixes[] = {"-wal", "-shm"};

struct recording_writer {
    char *path;
    char *identity;
    sqlite3 *database;
    sqlite3_stmt *puts[TABLE_COUNT];
    GHashTable *modules;          /* identity to number */
    GHashTable *listed;           /* numbers */
    GHashTable *checksum_changes; /* since the last commit */
    GByteArray *scratch;
    GError *failure;
};

struct value {
    int type;
    uint64_t number; /* or the size of a blob */
    const void *data;
    double real;
};

static struct value integer(uint64_t number)
{
    return (struct value){.type = SQLITE_INTEGER, .number = number};
}

static struct value real(double number)
{
    return (struct value){.type = SQLITE_FLOAT, .real = number};
}

static struct value text(const char *string)
{
    return (struct value){.type = SQLITE_TEXT, .data = string ? string : ""};
}

static struct value blob(const void *data, size_t size)
{
    return (struct value){.type = SQLITE_BLOB, .number = size, .data = size ? data : ""};
}

static struct value blob_of_bytes(GBytes *bytes)
{
    return blob(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

/* Valid until the next call. */
static struct value sparse(struct recording_writer *writer, const __u64 *values, size_t count)
{
    g_byte_array_set_size(writer->scratch, 0);
    sparse_encode(writer->scratch, values, values ? count : 0);
    return blob(writer->scratch->data, writer->scratch->len);
}

static void note_result(struct recording_writer *writer, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE || writer->failure)
        return;
    fail(&writer->failure, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s; choose another place with -o",
         writer->path, sqlite3_errmsg(writer->database));
}

static bool check(const struct recording_writer *writer, GError **error)
{
    if (writer->failure)
        g_propagate_error(error, g_error_copy(writer->failure));
    return !writer->failure;
}

static void execute(struct recording_writer *writer, const char *sql)
{
    if (!writer->failure)
        note_result(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
}

static int bind_value(sqlite3_stmt *statement, int position, const struct value *value)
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

static void put(struct recording_writer *writer, enum table_id table, const struct value *values)
{
    sqlite3_stmt *statement = writer->puts[table];

    for (int i = 0; !writer->failure && i < sqlite3_bind_parameter_count(statement); i++)
        note_result(writer, bind_value(statement, i + 1, &values[i]));
    if (!writer->failure)
        note_result(writer, checksums_step(statement, table, writer->checksum_changes));
    sqlite3_reset(statement);
}

#define PUT(writer, table, ...) put(writer, table, (const struct value[]){__VA_ARGS__})

static void prepare_puts(struct recording_writer *writer)
{
    for (int i = 0; i < TABLE_COUNT && !writer->failure; i++)
        note_result(writer, sqlite3_prepare_v2(writer->database, schema[i].put, -1, &writer->puts[i], NULL));
}

static void close_database(struct recording_writer *writer)
{
    for (int i = 0; i < TABLE_COUNT; i++)
        sqlite3_finalize(g_steal_pointer(&writer->puts[i]));
    sqlite3_close(writer->database);
}

static void open_database(struct recording_writer *writer, const char *path)
{
    /* SQLite gives names such as ":memory:" and "file:x" other meanings. For "" it makes a nameless file. */
    g_autofree char *literal = g_strconcat(!path || g_path_is_absolute(path) ? "" : "./", path, NULL);

    g_free(writer->path);
    writer->path = g_strdup(path ? path : TEMPORARY_NAME);
    note_result(writer,
                file_server_open(literal, &writer->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW));
    sqlite3_busy_timeout(writer->database, READER_PATIENCE_MS);
}

/* The journal in memory is for the switch itself, which would otherwise make one more file. */
static void enter_write_ahead_mode(struct recording_writer *writer)
{
    execute(writer, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = MEMORY;"
                    "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 1");
}

static void create_tables(struct recording_writer *writer)
{
    g_autofree char *identity = g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                                SCHEMA_APPLICATION_ID, SCHEMA_VERSION);

    enter_write_ahead_mode(writer);
    execute(writer, "BEGIN");
    execute(writer, identity);
    for (int i = 0; i < TABLE_COUNT; i++)
        execute(writer, schema[i].definition);
    execute(writer, checksums_schema.definition);
    prepare_puts(writer);
}

struct recording_writer *recording_writer_open(const char *path, const struct recording_info *info,
                                               GError **error)
{
    g_autoptr(RecordingWriter) writer = g_new0(struct recording_writer, 1);

    writer->identity = g_uuid_string_random();
    writer->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    writer->listed = g_hash_table_new(NULL, NULL);
    writer->checksum_changes = g_hash_table_new(NULL, NULL);
    writer->scratch = g_byte_array_new();
    open_database(writer, path);
    /* Traces are written and copied a page at a time. */
    if (info->has_traces)
        execute(writer, "PRAGMA page_size = 16384");
    create_tables(writer);
    recording_put_info(writer, info);
    return recording_commit(writer, error) ? g_steal_pointer(&writer) : NULL;
}

static void commit(struct recording_writer *writer)
{
    if (!writer->failure)
        note_result(writer, checksums_store(writer->database, writer->checksum_changes));
    execute(writer, "COMMIT");
}

bool recording_commit(struct recording_writer *writer, GError **error)
{
    commit(writer);
    execute(writer, "BEGIN");
    return check(writer, error);
}

static uint64_t ask_number(struct recording_writer *writer, const char *sql)
{
    g_autoptr(sqlite3_stmt) row = NULL;

    sqlite3_prepare_v2(writer->database, sql, -1, &row, NULL);
    return sqlite3_step(row) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(row, 0) : 0;
}

uint64_t recording_size(struct recording_writer *writer)
{
    return ask_number(writer, "PRAGMA page_count") * ask_number(writer, "PRAGMA page_size");
}

/* A reader that outstays our patience leaves the recording complete, but still in write-ahead mode. */
static void leave_write_ahead_mode(struct recording_writer *writer)
{
    for (int waited = 0; !writer->failure && waited < READER_PATIENCE_MS; waited += READER_POLL_MS) {
        int result = sqlite3_exec(writer->database, "PRAGMA journal_mode = MEMORY", NULL, NULL, NULL);

        if (result != SQLITE_BUSY) {
            note_result(writer, result);
            return;
        }
        sqlite3_sleep(READER_POLL_MS);
    }
}

bool recording_finish(struct recording_writer *writer, GError **error)
{
    static const char sql[] =
        "UPDATE info SET finished = NOT EXISTS (SELECT * FROM sources WHERE NOT finished)";
    g_autoptr(sqlite3_stmt) finish = NULL;

    note_result(writer, sqlite3_prepare_v2(writer->database, sql, -1, &finish, NULL));
    if (!writer->failure)
        note_result(writer, checksums_step(finish, TABLE_INFO, writer->checksum_changes));
    commit(writer);
    sqlite3_busy_timeout(writer->database, 0);
    leave_write_ahead_mode(writer);
    return check(writer, error);
}

/* Nobody else has the target yet, so it needs neither locks nor a journal. NULL if it fails. */
static sqlite3 *copy_pages(struct recording_writer *writer, const char *path, GError **error)
{
    g_autoptr(sqlite3) copy = NULL;
    int result = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, "unix-none");

    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF", NULL, NULL, NULL);
    if (result == SQLITE_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(copy, "main", writer->database, "main");

        result = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
        sqlite3_backup_finish(backup);
    }
    if (result == SQLITE_DONE)
        return g_steal_pointer(&copy);
    fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s; choose another place with -o",
         *path ? path : TEMPORARY_NAME, sqlite3_errstr(result));
    return NULL;
}

bool recording_copy(struct recording_writer *writer, const char *path, GError **error)
{
    g_autoptr(sqlite3) copy = copy_pages(writer, path, error);
    sqlite3_file *file = NULL;

    if (!copy)
        return false;
    sqlite3_file_control(copy, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file->pMethods->xWrite(file, "\1\1", 2, HEADER_JOURNAL_MODE) == SQLITE_OK ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s; choose another place with -o", path);
}

bool recording_enter_file(struct recording_writer *writer, const char *path, GError **error)
{
    close_database(writer);
    open_database(writer, path);
    enter_write_ahead_mode(writer);
    prepare_puts(writer);
    /* The first reading makes the -wal and -shm files. */
    execute(writer, "SELECT * FROM info; BEGIN");
    return check(writer, error);
}

bool recording_leave_file(struct recording_writer *writer, GError **error)
{
    bool is_finished = sqlite3_get_autocommit(writer->database);
    sqlite3 *copy = copy_pages(writer, "", error);

    if (!copy)
        return false;
    /* Or SQLite would remove the log by its name, which may be another recording's by now. */
    sqlite3_db_config(writer->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    close_database(writer);
    writer->database = copy;
    g_free(writer->path);
    writer->path = g_strdup(TEMPORARY_NAME);
    execute(writer, "PRAGMA temp_store = MEMORY");
    prepare_puts(writer);
    if (!is_finished)
        execute(writer, "BEGIN");
    return check(writer, error);
}

bool recording_is_sound(struct recording_writer *writer)
{
    g_autoptr(sqlite3_stmt) query = NULL;

    /* So that the pages are read from the file. */
    sqlite3_db_release_memory(writer->database);
    return sqlite3_prepare_v2(
               writer->database,
               "SELECT 1 FROM pragma_quick_check, info WHERE quick_check = 'ok' AND identity = ?", -1, &query,
               NULL) == SQLITE_OK &&
           sqlite3_bind_text(query, 1, writer->identity, -1, SQLITE_STATIC) == SQLITE_OK &&
           sqlite3_step(query) == SQLITE_ROW;
}

void recording_writer_free(struct recording_writer *writer)
{
    if (!writer)
        return;
    close_database(writer);
    g_clear_error(&writer->failure);
    g_byte_array_unref(writer->scratch);
    g_hash_table_unref(writer->checksum_changes);
    g_hash_table_unref(writer->listed);
    g_hash_table_unref(writer->modules);
    g_free(writer->identity);
    g_free(writer->path);
    g_free(writer);
}

bool recording_rename(const char *from, const char *to, GError **error)
{
    if (rename(from, to) != 0)
        return fail_errno(error, errno, "cannot rename %s to %s", from, to);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *source = g_strconcat(from, suffixes[i], NULL);
        g_autofree char *target = g_strconcat(to, suffixes[i], NULL);

        /* One that is already at the target belongs to the recording that was just replaced. */
        if ((unlink(target) != 0 && errno != ENOENT) || (rename(source, target) != 0 && errno != ENOENT))
            return fail_errno(error, errno, "cannot rename %s to %s", source, target);
    }
    return true;
}

void recording_remove(const char *path)
{
    unlink(path);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *part = g_strconcat(path, suffixes[i], NULL);

        unlink(part);
    }
}

void recording_put_info(struct recording_writer *writer, const struct recording_info *info)
{
    PUT(writer, TABLE_INFO, integer((uint64_t)info->started_us), integer(info->duration_ns),
        integer(info->scope), text(info->command), integer(info->pid), text(info->cgroup),
        integer(info->mode), integer(info->every), real(info->budget), real(info->burst_share),
        real(info->overhead), text(info->host), integer(info->tsc_hz), integer(info->tick_hz),
        text(info->why_no_ticks), text(info->region_filter), text(info->ending), integer(info->interval),
        integer(info->has_targets), text(writer->identity), integer(info->has_traces),
        text(info->trace_filter));
}

void recording_put_source(struct recording_writer *writer, const struct recording_source *source)
{
    PUT(writer, TABLE_SOURCES, integer(source->id), text(source->identity), text(source->path),
        text(source->host), integer(source->finished), integer((uint64_t)source->started_us),
        integer(source->duration_ns), integer(source->tick_hz), real(source->burst_share));
}

void recording_put_event(struct recording_writer *writer, const struct recording_event *event)
{
    PUT(writer, TABLE_EVENTS, integer(event->id), text(event->name), integer(event->period),
        integer(event->is_instructions));
}

void recording_put_name(struct recording_writer *writer, uint64_t region, const char *name)
{
    PUT(writer, TABLE_NAMES, integer(region), text(name));
}

void recording_put_process(struct recording_writer *writer, const struct recording_process *process)
{
    PUT(writer, TABLE_PROCESSES, integer(process->id), integer(process->parent), integer(process->pid),
        text(process->name), integer(process->whole), integer(process->still_running),
        integer(process->counted_ns), integer(process->source));
}

void recording_put_thread(struct recording_writer *writer, const struct recording_thread *thread)
{
    PUT(writer, TABLE_THREADS, integer(thread->id), integer(thread->process), integer(thread->tid),
        text(thread->name), integer(thread->sharers));
}

void recording_put_set(struct recording_writer *writer, const struct recording_set *set,
                       const __u64 *latencies)
{
    PUT(writer, TABLE_SETS, integer(set->id), integer(set->thread), integer(set->parent),
        integer(set->region), integer(set->sample), integer(set->entries), integer(set->counted_entries),
        integer(set->cycles), integer(set->inherited), integer(set->open_at_start), integer(set->open_at_end),
        sparse(writer, latencies, HISTOGRAM_BUCKETS));
}

void recording_put_probes(struct recording_writer *writer, uint32_t set, uint64_t entries,
                          const __u64 *latencies)
{
    PUT(writer, TABLE_PROBES, integer(set), integer(entries), sparse(writer, latencies, HISTOGRAM_BUCKETS));
}

void recording_put_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                            const __u64 *counters, size_t count)
{
    PUT(writer, TABLE_COUNTERS, integer(set), integer(module), sparse(writer, counters, count));
}

void recording_put_sparse_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                                   GBytes *slots)
{
    PUT(writer, TABLE_COUNTERS, integer(set), integer(module), blob_of_bytes(slots));
}

void recording_put_loss(struct recording_writer *writer, uint32_t process, const char *name,
                        const char *detail, uint64_t count)
{
    recording_put_source_loss(writer, 0, process, name, detail, count);
}

void recording_put_source_loss(struct recording_writer *writer, uint32_t source, uint32_t process,
                               const char *name, const char *detail, uint64_t count)
{
    if (count)
        PUT(writer, TABLE_LOSSES, integer(process), text(name), text(detail), integer(count),
            integer(source));
}

void recording_add_ticks(struct recording_writer *writer, const struct recording_ticks *ticks)
{
    PUT(writer, TABLE_TICKS, integer(ticks->process), integer(ticks->set), integer(ticks->event),
        integer(ticks->place), integer(ticks->module), integer(ticks->block), text(ticks->file),
        text(ticks->function), integer(ticks->address), integer(ticks->count));
}

void recording_put_transfer(struct recording_writer *writer, const struct recording_transfer *transfer)
{
    PUT(writer, TABLE_TRANSFERS, integer(transfer->id), integer(transfer->set), integer(transfer->module),
        integer(transfer->site), integer(transfer->target_module), text(transfer->target_file),
        text(transfer->target_function), integer(transfer->target_offset), integer(transfer->target_address),
        integer(transfer->count), integer(transfer->repeats));
}

void recording_add_piece(struct recording_writer *writer, const struct recording_piece *piece,
                         const GByteArray *changes)
{
    PUT(writer, TABLE_PIECES, integer(piece->thread), integer(piece->start), integer(piece->end),
        integer(piece->by_clock), integer(piece->module), integer(piece->first_slot), integer(piece->block),
        blob(changes->data, changes->len));
}

void recording_add_slot(struct recording_writer *writer, uint32_t set, uint32_t slot)
{
    PUT(writer, TABLE_TRACE_SETS, integer(set), integer(slot));
}

void recording_add_load(struct recording_writer *writer, const struct recording_load *load)
{
    PUT(writer, TABLE_TRACE_LOADS, integer(load->process), integer(load->index), integer(load->module),
        integer(load->bias), integer(load->time));
}

void recording_put_stream(struct recording_writer *writer, uint32_t stream, uint32_t thread, uint64_t gaps)
{
    PUT(writer, TABLE_TRACE_STREAMS, integer(stream), integer(thread), integer(gaps));
}

void recording_add_frame(struct recording_writer *writer, const struct recording_frame *frame,
                         const void *data)
{
    PUT(writer, TABLE_TRACE_FRAMES, integer(frame->stream), integer(frame->time), integer(frame->chunks),
        integer(frame->size), integer(frame->stored));
    PUT(writer, TABLE_TRACE_DATA, blob(data, frame->stored));
}

uint32_t recording_add_module(struct recording_writer *writer, const char *identity, const char *path)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(writer->modules, identity));

    if (number == 0) {
        number = g_hash_table_size(writer->modules) + 1;
        g_hash_table_insert(writer->modules, g_strdup(identity), GUINT_TO_POINTER(number));
    }
    if (g_hash_table_add(writer->listed, GUINT_TO_POINTER(number)))
        PUT(writer, TABLE_MODULES, integer(number), text(identity), text(path));
    return number;
}

void recording_put_contents(struct recording_writer *writer, uint32_t module, GBytes *notes, GBytes *code,
                            GBytes *lines)
{
    PUT(writer, TABLE_CONTENTS, integer(module), blob_of_bytes(notes), blob_of_bytes(code),
        blob_of_bytes(lines));
}

void recording_number_modules_as(struct recording_writer *writer, const struct recording_writer *earlier)
{
    g_hash_table_unref(writer->modules);
    writer->modules = g_hash_table_ref(earlier->modules);
}
