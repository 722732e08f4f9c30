#include "recording/traces.h"

#include "base/progress.h"
#include "layout/arena.h"
#include "recording/checksums.h"
#include "recording/database.h"
#include "recording/trace_frame.h"

#include <zstd.h>

/* Each stream that is being read holds one frame. */
#define MAX_HELD_GIB 4
#define TRACE_TABLES                                                                                         \
    (TABLE_BIT(TABLE_TRACE_SETS) | TABLE_BIT(TABLE_TRACE_LOADS) | TABLE_BIT(TABLE_TRACE_STREAMS) |           \
     TABLE_BIT(TABLE_TRACE_FRAMES))

struct frame {
    int64_t id;
    uint64_t time;
    uint32_t size;
};

struct position {
    GArray *frames;
    guint next_frame;
    uint8_t *bytes; /* the frame before that, and then room for a chunk; or NULL */
    uint32_t size;
    uint32_t offset;
    struct trace_chunk chunk;
};

struct traces {
    const struct recording *recording;
    sqlite3 *database;
    sqlite3_stmt *data;
    ZSTD_DCtx *zstd;
    GHashTable *by_id[TABLE_COUNT];
    GArray *streams;
    GArray *positions;
    GArray *loads;
    uint64_t held;
};

typedef bool row_taker(struct traces *traces, sqlite3_stmt *row, GError **error);

static uint64_t column(sqlite3_stmt *row, int index)
{
    return (uint64_t)sqlite3_column_int64(row, index);
}

static void remember(struct traces *traces, enum table_id table, uint64_t id, const void *object)
{
    g_hash_table_insert(traces->by_id[table], GSIZE_TO_POINTER(id), (void *)object);
}

static void *find(const struct traces *traces, enum table_id table, uint64_t id)
{
    return g_hash_table_lookup(traces->by_id[table], GSIZE_TO_POINTER(id));
}

static uint64_t slot_key(uint64_t process, uint64_t slot)
{
    return process * ARENA_MAX_SLOTS + slot;
}

static void index_rows(struct traces *traces)
{
    const struct recording *recording = traces->recording;

    for (int i = 0; i < TABLE_COUNT; i++)
        traces->by_id[i] = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];

        remember(traces, TABLE_THREADS, thread->record.id, thread);
    }
    for (guint i = 0; i < recording->sets->len; i++) {
        const struct set *set = recording->sets->pdata[i];

        remember(traces, TABLE_SETS, set->record.id, set);
    }
    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];

        remember(traces, TABLE_MODULES, module->id, module->notes ? module : NULL);
    }
}

/* A collector may have added rows since the rest was read. Damaged rows are already among the losses. */
static bool excuse_missing(const struct traces *traces, GError **error)
{
    return !traces->recording->finished || traces->recording->lacks_rows ||
           fail_damaged(error, "a trace refers to a row that is missing");
}

static bool take_set(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    const struct set *set = find(traces, TABLE_SETS, column(row, 0));

    if (!set)
        return excuse_missing(traces, error);
    remember(traces, TABLE_TRACE_SETS, slot_key(set->thread->process->id, (uint16_t)column(row, 1)), set);
    return true;
}

static bool take_load(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    struct trace_load load = {
        .process = (uint32_t)column(row, 0),
        .index = (uint32_t)column(row, 1),
        .module = find(traces, TABLE_MODULES, column(row, 2)),
        .bias = column(row, 3),
        .time = column(row, 4),
    };

    if (load.index >= ARENA_MAX_MODULES)
        return fail_damaged(error, "a trace has too many modules");
    if (!load.module)
        return excuse_missing(traces, error);
    g_array_append_val(traces->loads, load);
    return true;
}

static bool take_stream(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    struct trace_stream stream = {.thread = find(traces, TABLE_THREADS, column(row, 1)),
                                  .gaps = column(row, 2)};

    if (!stream.thread)
        return excuse_missing(traces, error);
    struct position position = {
        .frames = g_array_new(FALSE, FALSE, sizeof(struct frame)),
        .chunk = {.stream = traces->streams->len, .process = stream.thread->process->id},
    };
    g_array_append_val(traces->streams, stream);
    g_array_append_val(traces->positions, position);
    remember(traces, TABLE_TRACE_STREAMS, column(row, 0), GUINT_TO_POINTER(traces->streams->len));
    return true;
}

static struct position *position_of(const struct traces *traces, uint32_t stream)
{
    return &g_array_index(traces->positions, struct position, stream);
}

static bool take_frame(struct traces *traces, sqlite3_stmt *row, GError **error)
{
    guint number = GPOINTER_TO_UINT(find(traces, TABLE_TRACE_STREAMS, column(row, 1)));
    struct frame frame = {(int64_t)column(row, 0), column(row, 2), (uint32_t)column(row, 4)};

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
    g_autofree char *sql = g_strdup_printf("SELECT * FROM %s NOT INDEXED ORDER BY rowid", schema[table].name);
    g_autoptr(sqlite3_stmt) row = NULL;
    int result = sqlite3_prepare_v2(traces->database, sql, -1, &row, NULL);

    while (row && (result = sqlite3_step(row)) == SQLITE_ROW) {
        if (!take(traces, row, error))
            return false;
    }
    return result == SQLITE_DONE || database_fail(traces->database, error);
}

static int compare_times(uint64_t first, uint64_t second)
{
    return (first > second) - (first < second);
}

static int compare_loads(const void *first, const void *second)
{
    return compare_times(((const struct trace_load *)first)->time, ((const struct trace_load *)second)->time);
}

struct traces *traces_open(const struct recording *recording, GError **error)
{
    g_autoptr(Traces) traces = g_new0(struct traces, 1);

    traces->recording = recording;
    traces->streams = g_array_new(FALSE, FALSE, sizeof(struct trace_stream));
    traces->positions = g_array_new(FALSE, FALSE, sizeof(struct position));
    traces->loads = g_array_new(FALSE, FALSE, sizeof(struct trace_load));
    traces->zstd = ZSTD_createDCtx();
    index_rows(traces);
    if (!recording->info.has_traces) {
        fail(error, DBMBPF_ERROR_NOT_FOUND,
             "it has no traces; build with dbmbpf-cc --dbmbpf=trace, and record with --trace");
        return NULL;
    }
    traces->database = database_reopen(recording, TRACE_TABLES, error);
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
    for (int i = 0; i < TABLE_COUNT; i++)
        g_hash_table_unref(traces->by_id[i]);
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
    return slot < ARENA_MAX_SLOTS ? find(traces, TABLE_TRACE_SETS, slot_key(process, slot)) : NULL;
}

static size_t room_for(uint32_t size)
{
    return size ? size + SQUEEZE_GROUP + TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING : 0;
}

static bool hold(struct traces *traces, struct position *position, uint32_t size, GError **error)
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

static bool read_frame(struct traces *traces, struct position *position, GError **error)
{
    const struct frame *frame = &g_array_index(position->frames, struct frame, position->next_frame++);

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

    if (!hold(traces, position, frame->size, error))
        return false;
    if (!data || ZSTD_decompressDCtx(traces->zstd, position->bytes, frame->size, data,
                                     (size_t)sqlite3_column_bytes(traces->data, 1)) != frame->size)
        return fail_damaged(error, "a part of a trace cannot be decompressed");
    position->offset = 0;
    return true;
}

static bool cut_chunk(struct position *position, GError **error)
{
    uint32_t size = trace_frame_get(position->bytes + position->offset, position->size - position->offset,
                                    &position->chunk, position->bytes + position->size + SQUEEZE_GROUP);

    position->offset += size;
    return size || fail_damaged(error, "a chunk of a trace has an impossible size");
}

const struct trace_chunk *traces_next(struct traces *traces, uint32_t stream, GError **error)
{
    struct position *position = position_of(traces, stream);
    bool has_more = position->offset < position->size ||
                    (position->next_frame < position->frames->len && read_frame(traces, position, error));

    if (has_more && cut_chunk(position, error))
        return &position->chunk;
    position->next_frame = position->frames->len;
    hold(traces, position, 0, NULL);
    return NULL;
}

/* It needs no frame in memory before that frame's time has come. False at the stream's end. */
static bool peek_time(const struct position *position, uint64_t *time)
{
    if (position->size - position->offset >= sizeof(struct frame_entry))
        *time = MAX(*time, ((const struct frame_entry *)(position->bytes + position->offset))->time);
    else if (position->next_frame < position->frames->len)
        *time = MAX(*time, g_array_index(position->frames, struct frame, position->next_frame).time);
    else
        return position->offset < position->size;
    return true;
}

struct turn {
    uint64_t time;
    uint32_t stream;
};

static int compare_turns(const void *first_turn, const void *second_turn)
{
    const struct turn *first = first_turn;
    const struct turn *second = second_turn;

    return first->time != second->time ? compare_times(first->time, second->time)
                                       : compare_times(first->stream, second->stream);
}

static void queue_turn(struct traces *traces, GTree *queue, struct turn *turn)
{
    struct position *position = position_of(traces, turn->stream);

    if (peek_time(position, &turn->time))
        g_tree_insert(queue, turn, NULL);
    else
        hold(traces, position, 0, NULL);
}

bool traces_feed(struct traces *traces, const struct trace_sink *sink, GError **error)
{
    g_autofree struct turn *turns = g_new0(struct turn, traces->streams->len);
    g_autoptr(GTree) queue = g_tree_new(compare_turns);
    g_auto(Progress) progress = progress_begin("reading the trace", 0);

    for (guint i = 0; i < traces->loads->len; i++) {
        if (!sink->take_load(sink->data, &g_array_index(traces->loads, struct trace_load, i), error))
            return false;
    }
    for (guint i = 0; i < traces->streams->len; i++) {
        turns[i].stream = i;
        queue_turn(traces, queue, &turns[i]);
        progress.total += g_array_index(traces->streams, struct trace_stream, i).chunks;
    }
    for (GTreeNode *first; (first = g_tree_node_first(queue)); progress_step(&progress)) {
        struct turn *turn = g_tree_node_key(first);

        g_tree_remove(queue, turn);
        const struct trace_chunk *chunk = traces_next(traces, turn->stream, error);
        if (!chunk || !sink->take_chunk(sink->data, chunk, error))
            return false;
        queue_turn(traces, queue, turn);
    }
    return true;
}
