#include "recording/traces.h"

#include "base/number.h"
#include "layout/arena.h"
#include "recording/row_index.h"
#include "recording/sqlite/checksums.h"
#include "recording/sqlite/database.h"
#include "recording/trace_frame.h"

#include <zstd.h>

/* Each stream that is being read holds one frame in memory. This limits their sum. */
#define MAX_HELD_GIB 4
#define TRACE_TABLES                                                                                         \
    (TABLE_BIT(TABLE_TRACE_SETS) | TABLE_BIT(TABLE_TRACE_LOADS) | TABLE_BIT(TABLE_TRACE_STREAMS) |           \
     TABLE_BIT(TABLE_TRACE_FRAMES))

/* A frame that has not been read yet. */
struct listed_frame {
    int64_t id;
    uint32_t size; /* before compression */
};

/* How far a stream has been read. */
struct stream_position {
    GArray *frames;
    guint next_frame;
    uint8_t *bytes; /* the frame before `next_frame`, decompressed, and then room for a chunk; or NULL */
    uint32_t size;
    uint32_t offset; /* of the next chunk in that frame */
    struct trace_chunk chunk;
};

struct traces {
    const struct recording *recording;
    sqlite3 *database;
    sqlite3_stmt *data; /* fetches a frame's compressed bytes */
    ZSTD_DCtx *zstd;
    struct row_index index;
    GHashTable *sets_by_slot;   /* by slot_key() */
    GHashTable *stream_numbers; /* from the id in the file to the number in `streams`, plus 1 */
    GArray *streams;
    GArray *positions; /* one for each stream */
    GArray *loads;
    uint64_t held; /* the size of all streams' buffers */
};

typedef bool row_taker(struct traces *traces, sqlite3_stmt *row, GError **error);

static uint64_t column(sqlite3_stmt *row, int index)
{
    return (uint64_t)sqlite3_column_int64(row, index);
}

static void *slot_key(uint64_t process, uint64_t slot)
{
    return GSIZE_TO_POINTER(process * ARENA_MAX_SLOTS + slot);
}

static bool excuse_missing(const struct traces *traces, GError **error)
{
    return rows_may_be_missing(traces->recording) ||
           fail_damaged(error, "a trace refers to a row that is missing");
}

static bool take_set(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    struct set *set = row_index_find(traces->index.sets, column(row, 0));

    if (!set)
        return excuse_missing(traces, error);
    g_hash_table_insert(traces->sets_by_slot, slot_key(set->thread->process->id, (uint16_t)column(row, 1)),
                        set);
    return true;
}

static bool take_load(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    struct trace_load load = {
        .process = (uint32_t)column(row, 0),
        .index = (uint32_t)column(row, 1),
        .module = row_index_find(traces->index.modules, column(row, 2)),
        .bias = column(row, 3),
        .time = column(row, 4),
    };

    if (load.index >= ARENA_MAX_MODULES)
        return fail_damaged(error, "a trace has too many modules");
    if (!load.module || !load.module->notes)
        return excuse_missing(traces, error);
    g_array_append_val(traces->loads, load);
    return true;
}

static bool take_stream(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    struct trace_stream stream = {.thread = row_index_find(traces->index.threads, column(row, 1)),
                                  .gaps = column(row, 2)};

    if (!stream.thread)
        return excuse_missing(traces, error);
    struct stream_position position = {
        .frames = g_array_new(FALSE, FALSE, sizeof(struct listed_frame)),
        .chunk = {.stream = traces->streams->len, .process = stream.thread->process->id},
    };
    g_array_append_val(traces->streams, stream);
    g_array_append_val(traces->positions, position);
    g_hash_table_insert(traces->stream_numbers, GSIZE_TO_POINTER(column(row, 0)),
                        GUINT_TO_POINTER(traces->streams->len));
    return true;
}

static struct stream_position *position_of(const struct traces *traces, uint32_t stream)
{
    return &g_array_index(traces->positions, struct stream_position, stream);
}

static bool take_frame(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    guint number =
        GPOINTER_TO_UINT(g_hash_table_lookup(traces->stream_numbers, GSIZE_TO_POINTER(column(row, 1))));
    struct listed_frame frame = {(int64_t)column(row, 0), (uint32_t)column(row, 4)};

    if (frame.id > traces->recording->last_frame)
        return true;
    if (!number)
        return traces->recording->lacks_rows || fail_damaged(error, "a trace belongs to no thread");
    if (frame.size == 0 || frame.size > TRACE_FRAME_MAX_BYTES)
        return fail_damaged(error, "a part of a trace has an impossible size");
    struct trace_stream *stream = &g_array_index(traces->streams, struct trace_stream, number - 1);

    stream->chunks += column(row, 3);
    stream->stored_bytes += column(row, 5);
    g_array_append_val(position_of(traces, number - 1)->frames, frame);
    return true;
}

static bool take_rows(struct traces *traces, enum table_id table, row_taker *take, GError **error)
{
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = database_select_all(traces->database, table, &row);

    while (row && (result = sqlite3_step(row)) == SQLITE_ROW) {
        if (!take(traces, row, error))
            return false;
    }
    return result == SQLITE_DONE || database_fail(traces->database, error);
}

static int compare_loads(const void *first, const void *second)
{
    return COMPARE(((const struct trace_load *)first)->time, ((const struct trace_load *)second)->time);
}

struct traces *traces_open(const struct recording *recording, GError **error)
{
    g_autoptr(Traces) traces = g_new0(struct traces, 1);

    traces->recording = recording;
    traces->streams = g_array_new(FALSE, FALSE, sizeof(struct trace_stream));
    traces->positions = g_array_new(FALSE, FALSE, sizeof(struct stream_position));
    traces->loads = g_array_new(FALSE, FALSE, sizeof(struct trace_load));
    traces->zstd = ZSTD_createDCtx();
    traces->index = row_index_new(recording);
    traces->sets_by_slot = g_hash_table_new(NULL, NULL);
    traces->stream_numbers = g_hash_table_new(NULL, NULL);
    if (!recording->info.has_traces) {
        fail(error, DBMBPF_ERROR_NOT_FOUND,
             "it has no traces; build with dbmbpf-cc --dbmbpf=trace, and record with --trace");
        return NULL;
    }
    traces->database = database_reopen(recording->path, recording->identity, TRACE_TABLES, error);
    if (!traces->database || !checksums_check(traces->database, TRACE_TABLES, error) ||
        !take_rows(traces, TABLE_TRACE_SETS, take_set, error) ||
        !take_rows(traces, TABLE_TRACE_LOADS, take_load, error) ||
        !take_rows(traces, TABLE_TRACE_STREAMS, take_stream, error) ||
        !take_rows(traces, TABLE_TRACE_FRAMES, take_frame, error))
        return NULL;
    g_array_sort(traces->loads, compare_loads);
    if (sqlite3_prepare_v2(traces->database, "SELECT frame, data FROM trace_data WHERE frame = ?", -1,
                           &traces->data, NULL) != SQLITE_OK) {
        database_fail(traces->database, error);
        return NULL;
    }
    return g_steal_pointer(&traces);
}

void traces_close(struct traces *traces)
{
    if (!traces)
        return;
    for (guint i = 0; i < traces->positions->len; i++) {
        g_array_unref(position_of(traces, i)->frames);
        g_free(position_of(traces, i)->bytes);
    }
    row_index_clear(&traces->index);
    g_hash_table_unref(traces->sets_by_slot);
    g_hash_table_unref(traces->stream_numbers);
    sqlite3_finalize(traces->data);
    sqlite3_close_v2(traces->database);
    ZSTD_freeDCtx(traces->zstd);
    g_array_unref(traces->streams);
    g_array_unref(traces->positions);
    g_array_unref(traces->loads);
    g_free(traces);
}

const GArray *traces_streams(const struct traces *traces)
{
    return traces->streams;
}

const GArray *traces_loads(const struct traces *traces)
{
    return traces->loads;
}

const struct set *traces_set(const struct traces *traces, uint32_t process, uint32_t slot)
{
    return slot < ARENA_MAX_SLOTS ? g_hash_table_lookup(traces->sets_by_slot, slot_key(process, slot)) : NULL;
}

static size_t room_for(uint32_t size)
{
    return size ? size + ZERO_PACKING_GROUP + TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING : 0;
}

/* Gives a stream a new buffer for a frame of `size` bytes, or none for 0. It holds no chunk yet. */
static bool resize_buffer(struct traces *traces, struct stream_position *position, uint32_t size,
                          GError **error)
{
    traces->held = traces->held - room_for(position->size) + room_for(size);
    g_free(position->bytes);
    position->bytes = g_malloc(room_for(size));
    position->size = size;
    position->offset = size;
    return traces->held <= (uint64_t)MAX_HELD_GIB << 30 ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "its threads cannot be read side by side in %d GiB; trace fewer of them, with --region",
                MAX_HELD_GIB);
}

static bool read_frame(struct traces *traces, struct stream_position *position, GError **error)
{
    const struct listed_frame *frame =
        &g_array_index(position->frames, struct listed_frame, position->next_frame++);

    sqlite3_reset(traces->data);
    sqlite3_bind_int64(traces->data, 1, frame->id);
    int result = sqlite3_step(traces->data);
    if (result == SQLITE_DONE)
        return fail_damaged(error, "a part of a trace is missing");
    const void *data = result == SQLITE_ROW ? sqlite3_column_blob(traces->data, 1) : NULL;
    if (!data && sqlite3_errcode(traces->database) != SQLITE_ROW)
        return database_fail(traces->database, error);
    if (!checksums_match_row(TABLE_TRACE_DATA, traces->data))
        return fail_damaged(error, "a part of a trace does not match its checksum");

    if (!resize_buffer(traces, position, frame->size, error))
        return false;
    if (!data || ZSTD_decompressDCtx(traces->zstd, position->bytes, frame->size, data,
                                     (size_t)sqlite3_column_bytes(traces->data, 1)) != frame->size)
        return fail_damaged(error, "a part of a trace cannot be decompressed");
    position->offset = 0;
    return true;
}

static bool take_chunk(struct stream_position *position, GError **error)
{
    uint32_t size = trace_frame_get(position->bytes + position->offset, position->size - position->offset,
                                    &position->chunk, position->bytes + position->size + ZERO_PACKING_GROUP);

    position->offset += size;
    return size || fail_damaged(error, "a chunk of a trace has an impossible size");
}

const struct trace_chunk *traces_next(struct traces *traces, uint32_t stream, GError **error)
{
    struct stream_position *position = position_of(traces, stream);
    bool has_more = position->offset < position->size ||
                    (position->next_frame < position->frames->len && read_frame(traces, position, error));

    if (has_more && take_chunk(position, error))
        return &position->chunk;
    position->next_frame = position->frames->len;
    resize_buffer(traces, position, 0, NULL);
    return NULL;
}
