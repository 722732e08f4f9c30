#include "recording/writer.h"

#include "recording/sparse.h"
#include "recording/sqlite/checksums.h"
#include "recording/sqlite/descriptors.h"
#include "recording/sqlite/sql_writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The two bytes of SQLite's header that are 2 in write-ahead mode, and otherwise 1. */
#define HEADER_JOURNAL_MODE 18
struct recording_writer {
    struct sql_writer sql;
    char *identity;
    GHashTable *modules; /* the number of each identity; shared with the writers of earlier files */
    GHashTable *listed;  /* the numbers of the modules that this file has a row for */
    GByteArray *scratch;
};

#define PUT(writer, table, ...) sql_writer_put(&(writer)->sql, table, (const struct sql_value[]){__VA_ARGS__})

/* The value points into the writer, so a row can have only one. */
static struct sql_value sparse(struct recording_writer *writer, const __u64 *values, size_t count)
{
    g_byte_array_set_size(writer->scratch, 0);
    sparse_encode(writer->scratch, values, values ? count : 0);
    return sql_blob(writer->scratch->data, writer->scratch->len);
}

struct recording_writer *recording_writer_open(const char *path, const struct recording_info *info,
                                               GError **error)
{
    g_autoptr(RecordingWriter) writer = g_new0(struct recording_writer, 1);

    writer->identity = g_uuid_string_random();
    writer->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    writer->listed = g_hash_table_new(NULL, NULL);
    writer->sql.checksum_changes = g_hash_table_new(NULL, NULL);
    writer->scratch = g_byte_array_new();
    sql_writer_open(&writer->sql, path);
    /* SQLite writes and copies a page at a time, so larger pages make traces cheaper to store. */
    if (info->has_traces)
        sql_writer_execute(&writer->sql, "PRAGMA page_size = 16384");
    sql_writer_create_tables(&writer->sql);
    recording_put_info(writer, info);
    return recording_commit(writer, error) ? g_steal_pointer(&writer) : NULL;
}

bool recording_commit(struct recording_writer *writer, GError **error)
{
    sql_writer_commit(&writer->sql);
    sql_writer_execute(&writer->sql, "BEGIN");
    return sql_writer_report(&writer->sql, error);
}

static uint64_t ask_number(struct recording_writer *writer, const char *sql)
{
    g_autoptr(sqlite3_stmt) row = NULL;

    sqlite3_prepare_v2(writer->sql.database, sql, -1, &row, NULL);
    return sqlite3_step(row) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(row, 0) : 0;
}

uint64_t recording_size(struct recording_writer *writer)
{
    return ask_number(writer, "PRAGMA page_count") * ask_number(writer, "PRAGMA page_size");
}

bool recording_finish(struct recording_writer *writer, GError **error)
{
    static const char sql[] =
        "UPDATE info SET finished = NOT EXISTS (SELECT * FROM sources WHERE NOT finished)";
    g_autoptr(sqlite3_stmt) finish = NULL;

    sql_writer_check_result(&writer->sql, sqlite3_prepare_v2(writer->sql.database, sql, -1, &finish, NULL));
    if (!writer->sql.failure)
        sql_writer_check_result(&writer->sql,
                                checksums_step(finish, TABLE_INFO, writer->sql.checksum_changes));
    sql_writer_commit(&writer->sql);
    sqlite3_busy_timeout(writer->sql.database, 0);
    sql_writer_leave_write_ahead_mode(&writer->sql);
    return sql_writer_report(&writer->sql, error);
}

/*
 * Returns a connection to the copy, or NULL. Nobody else uses the copy yet, so it needs neither locks nor a
 * journal. An empty `path` makes a nameless file.
 */
static sqlite3 *copy_pages(struct recording_writer *writer, const char *path, GError **error)
{
    g_autoptr(sqlite3) copy = NULL;
    int result = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, "unix-none");

    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF", NULL, NULL, NULL);
    if (result == SQLITE_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(copy, "main", writer->sql.database, "main");

        result = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
        sqlite3_backup_finish(backup);
    }
    if (result == SQLITE_DONE)
        return g_steal_pointer(&copy);
    fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s; choose another place with -o",
         *path ? path : SQL_WRITER_TEMPORARY_NAME, sqlite3_errstr(result));
    return NULL;
}

bool recording_copy(struct recording_writer *writer, const char *path, GError **error)
{
    g_autoptr(sqlite3) copy = copy_pages(writer, path, error);
    sqlite3_file *file = NULL;

    if (!copy)
        return false;
    /* The header was copied too. The copy has no log, so it must not claim to be in write-ahead mode. */
    sqlite3_file_control(copy, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file->pMethods->xWrite(file, "\1\1", 2, HEADER_JOURNAL_MODE) == SQLITE_OK ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s; choose another place with -o", path);
}

bool recording_enter_file(struct recording_writer *writer, const char *path, GError **error)
{
    sql_writer_close(&writer->sql);
    sql_writer_open(&writer->sql, path);
    sql_writer_enter_write_ahead_mode(&writer->sql);
    sql_writer_prepare_puts(&writer->sql);
    /* The first reading makes the -wal and -shm files. */
    sql_writer_execute(&writer->sql, "SELECT * FROM info; BEGIN");
    return sql_writer_report(&writer->sql, error);
}

bool recording_leave_file(struct recording_writer *writer, GError **error)
{
    bool is_finished = sqlite3_get_autocommit(writer->sql.database);
    sqlite3 *copy = copy_pages(writer, "", error);

    if (!copy)
        return false;
    /*
     * On closing, SQLite would otherwise remove the log by its name, which may be another recording's by now.
     */
    sqlite3_db_config(writer->sql.database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sql_writer_close(&writer->sql);
    writer->sql.database = copy;
    g_free(writer->sql.path);
    writer->sql.path = g_strdup(SQL_WRITER_TEMPORARY_NAME);
    sql_writer_execute(&writer->sql, "PRAGMA temp_store = MEMORY");
    sql_writer_prepare_puts(&writer->sql);
    if (!is_finished)
        sql_writer_execute(&writer->sql, "BEGIN");
    return sql_writer_report(&writer->sql, error);
}

bool recording_is_sound(struct recording_writer *writer)
{
    g_autoptr(sqlite3_stmt) query = NULL;

    /* Drops the cache, so that the pages are read from the file. */
    sqlite3_db_release_memory(writer->sql.database);
    return sqlite3_prepare_v2(
               writer->sql.database,
               "SELECT 1 FROM pragma_quick_check, info WHERE quick_check = 'ok' AND identity = ?", -1, &query,
               NULL) == SQLITE_OK &&
           sqlite3_bind_text(query, 1, writer->identity, -1, SQLITE_STATIC) == SQLITE_OK &&
           sqlite3_step(query) == SQLITE_ROW;
}

void recording_writer_free(struct recording_writer *writer)
{
    if (!writer)
        return;
    sql_writer_close(&writer->sql);
    g_clear_error(&writer->sql.failure);
    g_byte_array_unref(writer->scratch);
    g_hash_table_unref(writer->sql.checksum_changes);
    g_hash_table_unref(writer->listed);
    g_hash_table_unref(writer->modules);
    g_free(writer->identity);
    g_free(writer->sql.path);
    g_free(writer);
}

bool recording_rename(const char *from, const char *to, GError **error)
{
    if (rename(from, to) != 0)
        return fail_errno(error, errno, "cannot rename %s to %s", from, to);
    for (int i = PART_WAL; i < PART_COUNT; i++) {
        g_autofree char *source = g_strconcat(from, recording_part_suffixes[i], NULL);
        g_autofree char *destination = g_strconcat(to, recording_part_suffixes[i], NULL);

        /* A log that is already at the destination belongs to the recording that was just replaced. */
        if ((unlink(destination) != 0 && errno != ENOENT) ||
            (rename(source, destination) != 0 && errno != ENOENT))
            return fail_errno(error, errno, "cannot rename %s to %s", source, destination);
    }
    return true;
}

void recording_remove(const char *path)
{
    unlink(path);
    for (int i = PART_WAL; i < PART_COUNT; i++) {
        g_autofree char *part = g_strconcat(path, recording_part_suffixes[i], NULL);

        unlink(part);
    }
}

void recording_put_info(struct recording_writer *writer, const struct recording_info *info)
{
    PUT(writer, TABLE_INFO, sql_integer((uint64_t)info->started_us), sql_integer(info->duration_ns),
        sql_integer(info->scope), sql_text(info->command), sql_integer(info->pid), sql_text(info->cgroup),
        sql_integer(info->mode), sql_integer(info->every), sql_real(info->budget),
        sql_real(info->burst_share), sql_real(info->overhead), sql_text(info->host),
        sql_integer(info->tsc_hz), sql_integer(info->tick_hz), sql_text(info->why_no_ticks),
        sql_text(info->region_filter), sql_text(info->ending), sql_integer(info->interval),
        sql_integer(info->has_targets), sql_text(writer->identity), sql_integer(info->has_traces),
        sql_text(info->trace_filter));
}

void recording_put_source(struct recording_writer *writer, const struct recording_source *source)
{
    PUT(writer, TABLE_SOURCES, sql_integer(source->id), sql_text(source->identity), sql_text(source->path),
        sql_text(source->host), sql_integer(source->finished), sql_integer((uint64_t)source->started_us),
        sql_integer(source->duration_ns), sql_integer(source->tick_hz), sql_real(source->burst_share));
}

void recording_put_event(struct recording_writer *writer, const struct recording_event *event)
{
    PUT(writer, TABLE_EVENTS, sql_integer(event->id), sql_text(event->name), sql_integer(event->period),
        sql_integer(event->is_instructions));
}

void recording_put_name(struct recording_writer *writer, uint64_t region, const char *name)
{
    PUT(writer, TABLE_NAMES, sql_integer(region), sql_text(name));
}

void recording_put_process(struct recording_writer *writer, const struct recording_process *process)
{
    PUT(writer, TABLE_PROCESSES, sql_integer(process->id), sql_integer(process->parent),
        sql_integer(process->pid), sql_text(process->name), sql_integer(process->whole),
        sql_integer(process->still_running), sql_integer(process->counted_ns), sql_integer(process->source));
}

void recording_put_thread(struct recording_writer *writer, const struct recording_thread *thread)
{
    PUT(writer, TABLE_THREADS, sql_integer(thread->id), sql_integer(thread->process),
        sql_integer(thread->tid), sql_text(thread->name), sql_integer(thread->sharers));
}

void recording_put_set(struct recording_writer *writer, const struct recording_set *set,
                       const __u64 *latencies)
{
    PUT(writer, TABLE_SETS, sql_integer(set->id), sql_integer(set->thread), sql_integer(set->parent),
        sql_integer(set->region), sql_integer(set->sample), sql_integer(set->entries),
        sql_integer(set->counted_entries), sql_integer(set->cycles), sql_integer(set->inherited),
        sql_integer(set->open_at_start), sql_integer(set->open_at_end),
        sparse(writer, latencies, HISTOGRAM_BUCKETS));
}

void recording_put_probes(struct recording_writer *writer, uint32_t set, uint64_t entries,
                          const __u64 *latencies)
{
    PUT(writer, TABLE_PROBES, sql_integer(set), sql_integer(entries),
        sparse(writer, latencies, HISTOGRAM_BUCKETS));
}

void recording_put_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                            const __u64 *counters, size_t count)
{
    PUT(writer, TABLE_COUNTERS, sql_integer(set), sql_integer(module), sparse(writer, counters, count));
}

void recording_put_sparse_counters(struct recording_writer *writer, uint32_t set, uint32_t module,
                                   GBytes *values)
{
    PUT(writer, TABLE_COUNTERS, sql_integer(set), sql_integer(module), sql_bytes(values));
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
        PUT(writer, TABLE_LOSSES, sql_integer(process), sql_text(name), sql_text(detail), sql_integer(count),
            sql_integer(source));
}

void recording_add_ticks(struct recording_writer *writer, const struct recording_ticks *ticks)
{
    PUT(writer, TABLE_TICKS, sql_integer(ticks->process), sql_integer(ticks->set), sql_integer(ticks->event),
        sql_integer(ticks->place), sql_integer(ticks->module), sql_integer(ticks->block),
        sql_text(ticks->file), sql_text(ticks->function), sql_integer(ticks->address),
        sql_integer(ticks->count));
}

void recording_put_transfer(struct recording_writer *writer, const struct recording_transfer *transfer)
{
    PUT(writer, TABLE_TRANSFERS, sql_integer(transfer->id), sql_integer(transfer->set),
        sql_integer(transfer->module), sql_integer(transfer->site), sql_integer(transfer->target_module),
        sql_text(transfer->target_file), sql_text(transfer->target_function),
        sql_integer(transfer->target_offset), sql_integer(transfer->target_address),
        sql_integer(transfer->count), sql_integer(transfer->repeats));
}

void recording_add_piece(struct recording_writer *writer, const struct recording_piece *piece,
                         const GByteArray *changes)
{
    PUT(writer, TABLE_PIECES, sql_integer(piece->thread), sql_integer(piece->start), sql_integer(piece->end),
        sql_integer(piece->by_clock), sql_integer(piece->module), sql_integer(piece->first_counter),
        sql_integer(piece->block), sql_blob(changes->data, changes->len));
}

void recording_add_slot(struct recording_writer *writer, uint32_t set, uint32_t slot)
{
    PUT(writer, TABLE_TRACE_SETS, sql_integer(set), sql_integer(slot));
}

void recording_add_load(struct recording_writer *writer, const struct recording_load *load)
{
    PUT(writer, TABLE_TRACE_LOADS, sql_integer(load->process), sql_integer(load->index),
        sql_integer(load->module), sql_integer(load->bias), sql_integer(load->time));
}

void recording_put_stream(struct recording_writer *writer, uint32_t stream, uint32_t thread, uint64_t gaps)
{
    PUT(writer, TABLE_TRACE_STREAMS, sql_integer(stream), sql_integer(thread), sql_integer(gaps));
}

void recording_add_frame(struct recording_writer *writer, const struct recording_frame *frame,
                         const void *data)
{
    PUT(writer, TABLE_TRACE_FRAMES, sql_integer(frame->stream), sql_integer(frame->time),
        sql_integer(frame->chunks), sql_integer(frame->size), sql_integer(frame->stored));
    PUT(writer, TABLE_TRACE_DATA, sql_blob(data, frame->stored));
}

uint32_t recording_add_module(struct recording_writer *writer, const char *identity, const char *path)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(writer->modules, identity));

    if (number == 0) {
        number = g_hash_table_size(writer->modules) + 1;
        g_hash_table_insert(writer->modules, g_strdup(identity), GUINT_TO_POINTER(number));
    }
    if (g_hash_table_add(writer->listed, GUINT_TO_POINTER(number)))
        PUT(writer, TABLE_MODULES, sql_integer(number), sql_text(identity), sql_text(path));
    return number;
}

void recording_put_contents(struct recording_writer *writer, uint32_t module, GBytes *notes, GBytes *code,
                            GBytes *lines)
{
    PUT(writer, TABLE_CONTENTS, sql_integer(module), sql_bytes(notes), sql_bytes(code), sql_bytes(lines));
}

void recording_number_modules_as(struct recording_writer *writer, const struct recording_writer *earlier)
{
    g_hash_table_unref(writer->modules);
    writer->modules = g_hash_table_ref(earlier->modules);
}
