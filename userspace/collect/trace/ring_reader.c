#include "collect/trace/ring_reader.h"

#include "collect/trace/module_supplier.h"
#include "collect/trace/trace_rings.h"

/* A frame is ended before it is full once it is this old, so that the file does not lag far behind. */
#define MAX_FRAME_AGE NS_PER_SECOND
/* It is also ended early once the unfinished frames of all threads hold this much. */
#define MAX_OPEN_BYTES (64U << 20)
/* After each pass that finds nothing, the pause before the next grows by a step. */
#define PAUSE_STEP_US 100
#define USUAL_LONGEST_PAUSE_US 1000
/* If such passes are slow, it grows further, until they take this fraction of the time. */
#define IDLE_SHARE 20

struct thread_stream {
    uint32_t process;
    uint32_t index; /* see trace_queue_put_stream() */
    struct batched_stream record;
    struct ring_cursor *ring;
    uint64_t time;                  /* of the last chunk that was read */
    bool is_cut_short;              /* the ring's last gap is only the end of the recording */
    struct compressor_frame *frame; /* the one that is being filled, or NULL */
    uint64_t frame_begun_ns;
};

/*
 * Both arrays go by the index of a thread in the arena, and have NULL for a thread without a ring or a
 * stream.
 */
struct process_streams {
    GPtrArray *rings;
    GPtrArray *streams;
    uint32_t stream_count;
};

struct ready_chunk {
    struct thread_stream *stream;
    uint64_t number; /* in its ring */
    uint64_t time;
};

/* Only the reader's own thread uses this. What other threads need is in the queue. */
struct ring_reader {
    struct trace_queue *queue;
    struct compressor *compressor;
    const struct trace_sink *sink;
    struct module_supplier *module_supplier;
    uint32_t session;
    struct loss_counts *loss_counts;
    GThread *thread;

    GHashTable *processes; /* struct process_streams, by process_state.id */
    uint32_t stream_count;
    uint64_t open_bytes; /* in the frames that are being filled */
    uint8_t chunk[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING];
};

static void stream_free(void *data)
{
    struct thread_stream *stream = data;

    if (stream)
        g_clear_pointer(&stream->frame, compressor_frame_free);
    g_free(stream);
}

static void process_streams_free(void *data)
{
    struct process_streams *own = data;

    g_ptr_array_unref(own->rings);
    g_ptr_array_unref(own->streams);
    g_free(own);
}

static struct process_streams *streams_of(struct ring_reader *reader, uint32_t process)
{
    struct process_streams *own = g_hash_table_lookup(reader->processes, GUINT_TO_POINTER(process));

    if (!own) {
        own = g_new(struct process_streams, 1);
        *own = (struct process_streams){.rings = g_ptr_array_new_with_free_func(g_free),
                                        .streams = g_ptr_array_new_with_free_func(stream_free)};
        g_hash_table_insert(reader->processes, GUINT_TO_POINTER(process), own);
    }
    return own;
}

/* ---- Finding chunks ---- */

static struct thread_stream *add_stream(struct ring_reader *reader, uint32_t process,
                                        struct process_streams *own, struct ring_cursor *ring)
{
    struct thread_stream stream = {.process = process,
                                   .index = own->stream_count++,
                                   .record = {.id = reader->stream_count++, .owner = ring->owner},
                                   .ring = ring};

    trace_queue_put_stream(reader->queue, process, stream.index, stream.record);
    return g_memdup2(&stream, sizeof(stream));
}

static void update_gaps(struct ring_reader *reader, struct thread_stream *stream)
{
    uint64_t gaps = stream->ring->gaps;

    if (gaps > stream->record.gaps && !stream->is_cut_short)
        stream->is_cut_short = trace_queue_is_ending(reader->queue);
    gaps -= MIN(gaps, stream->is_cut_short);
    if (gaps == stream->record.gaps)
        return;
    stream->record.gaps = gaps;
    trace_queue_put_stream(reader->queue, stream->process, stream->index, stream->record);
}

static void list_ready_chunks(struct ring_reader *reader, const struct process_to_read *process,
                              GArray *chunks)
{
    struct process_streams *own = streams_of(reader, process->process);

    trace_rings_update(own->rings, process->arena, reader->session, process->is_last_pass);
    g_ptr_array_set_size(own->streams, (int)own->rings->len);
    for (guint i = 0; i < own->rings->len; i++) {
        struct ring_cursor *ring = own->rings->pdata[i];
        struct thread_stream *stream = own->streams->pdata[i];

        /* A ring gets a stream only once there is something to say about it. */
        if (!stream && ring && (ring->ready || ring->gaps || ring->is_damaged))
            stream = own->streams->pdata[i] = add_stream(reader, process->process, own, ring);
        if (!stream)
            continue;
        update_gaps(reader, stream);
        for (struct ready_chunk chunk = {stream, stream->ring->read, stream->time};
             chunk.number < stream->ring->ready; chunk.number++) {
            chunk.time = ring_cursor_chunk_time(stream->ring, chunk.number, chunk.time);
            g_array_append_val(chunks, chunk);
        }
    }
}

/* g_array_sort() is stable, so a ring's chunks stay in their order even if their times are equal. */
static int compare_times(const void *left, const void *right)
{
    uint64_t a = ((const struct ready_chunk *)left)->time;
    uint64_t b = ((const struct ready_chunk *)right)->time;

    return (a > b) - (a < b);
}

/* ---- Reading chunks ---- */

static struct trace_chunk take_chunk(struct thread_stream *stream, uint8_t *bytes)
{
    return (struct trace_chunk){stream->record.id, stream->process, stream->time, bytes,
                                ring_cursor_take_chunk(stream->ring, bytes)};
}

static void end_frame(struct ring_reader *reader, struct thread_stream *stream)
{
    reader->open_bytes -= stream->frame->record.size;
    trace_queue_add_frame(reader->queue, stream->process, g_steal_pointer(&stream->frame));
}

static void add_chunk_to_frame(struct ring_reader *reader, struct thread_stream *stream)
{
    if (!stream->frame) {
        stream->frame = compressor_begin_frame(reader->compressor, stream->record.id, stream->time);
        stream->frame_begun_ns = now_ns();
    }
    struct compressor_frame *frame = stream->frame;
    uint8_t *entry = frame->entries + frame->record.size;
    /* A chunk that is not to be packed is read straight into its place in the frame. */
    struct trace_chunk chunk = take_chunk(stream, frame->packs ? reader->chunk : trace_frame_place(entry));
    uint32_t size = chunk.size ? trace_frame_put(entry, &chunk) : 0;

    frame->raw_size += chunk.size;
    frame->record.chunks += chunk.size != 0;
    frame->record.size += size;
    reader->open_bytes += size;
    if (frame->record.chunks == 0)
        compressor_frame_free(g_steal_pointer(&stream->frame));
    else if (compressor_frame_is_full(reader->compressor, frame) || reader->open_bytes > MAX_OPEN_BYTES)
        end_frame(reader, stream);
}

static void send_chunk_to_sink(struct ring_reader *reader, struct thread_stream *stream)
{
    struct trace_chunk chunk = take_chunk(stream, reader->chunk);
    GError *failure = NULL;

    if (chunk.size && !reader->sink->take_chunk(reader->sink->data, &chunk, &failure))
        trace_queue_fail(reader->queue, failure);
}

static void send_loads_to_sink(struct ring_reader *reader)
{
    g_autoptr(GArray) loads = trace_queue_take_loads_for_sink(reader->queue);

    for (guint i = 0; i < loads->len; i++) {
        const struct batched_load *batched = &g_array_index(loads, struct batched_load, i);
        const struct recording_load *record = &batched->record;
        GError *failure = NULL;
        struct trace_load load = {record->process, record->index,
                                  module_supplier_get(reader->module_supplier, batched->file, &failure),
                                  record->bias, record->time};

        if (!load.module || !reader->sink->take_load(reader->sink->data, &load, &failure)) {
            trace_queue_fail(reader->queue, failure);
            return;
        }
    }
}

/* Returns whether it read any. */
static bool read_chunks(struct ring_reader *reader, const GArray *chunks)
{
    bool has_read = false;

    for (guint i = 0; i < chunks->len; i++) {
        const struct ready_chunk *chunk = &g_array_index(chunks, struct ready_chunk, i);
        struct thread_stream *stream = chunk->stream;

        /*
         * If an earlier chunk of the ring was left for lack of room, this one must wait too, even if there is
         * room now.
         */
        if (chunk->number != stream->ring->read || !trace_queue_has_room(reader->queue, stream->process))
            continue;
        stream->time = chunk->time;
        if (reader->sink)
            send_chunk_to_sink(reader, stream);
        else
            add_chunk_to_frame(reader, stream);
        has_read = true;
    }
    return has_read;
}

/* ---- Passes ---- */

static void note_losses(const struct ring_reader *reader, const struct thread_stream *stream)
{
    loss_counts_add(reader->loss_counts, LOSS_TRACE_DAMAGED, NULL, stream->ring->is_damaged);
    loss_counts_add(reader->loss_counts, LOSS_TRACE_CUT, NULL,
                    stream->is_cut_short || stream->ring->read < stream->ring->ready);
}

static void end_pass(struct ring_reader *reader, const struct process_to_read *process)
{
    const GPtrArray *streams = streams_of(reader, process->process)->streams;
    uint64_t now = now_ns();

    for (guint i = 0; i < streams->len; i++) {
        struct thread_stream *stream = streams->pdata[i];

        if (stream && stream->frame &&
            (process->is_last_pass || now > stream->frame_begun_ns + MAX_FRAME_AGE))
            end_frame(reader, stream);
        if (stream && process->is_last_pass)
            note_losses(reader, stream);
    }
    if (process->is_last_pass) {
        g_hash_table_remove(reader->processes, GUINT_TO_POINTER(process->process));
        trace_queue_finish_process(reader->queue, process->process);
    }
}

/* Returns whether it read any chunk. */
static bool make_pass(struct ring_reader *reader, const GArray *processes)
{
    g_autoptr(GArray) chunks = g_array_new(FALSE, FALSE, sizeof(struct ready_chunk));

    for (guint i = 0; i < processes->len; i++)
        list_ready_chunks(reader, &g_array_index(processes, struct process_to_read, i), chunks);
    g_array_sort(chunks, compare_times);
    /*
     * The loads are fetched after the chunks were listed, so they include every module that those chunks ran
     * in.
     */
    if (reader->sink)
        send_loads_to_sink(reader);
    bool has_read = read_chunks(reader, chunks);
    for (guint i = 0; i < processes->len; i++)
        end_pass(reader, &g_array_index(processes, struct process_to_read, i));
    return has_read;
}

static void *run(void *data)
{
    struct ring_reader *reader = data;
    int64_t pause_us = 0;

    for (GArray *processes; (processes = trace_queue_await_pass(reader->queue, pause_us));
         g_array_unref(processes)) {
        uint64_t before_ns = thread_cpu_ns();

        if (make_pass(reader, processes)) {
            pause_us = 0;
            continue;
        }
        int64_t affordable_us = (int64_t)((thread_cpu_ns() - before_ns) * IDLE_SHARE / NS_PER_US);
        pause_us = MIN(pause_us + PAUSE_STEP_US, MAX(affordable_us, USUAL_LONGEST_PAUSE_US));
    }
    return NULL;
}

struct ring_reader *ring_reader_new(struct trace_queue *queue, const struct trace_sink *sink,
                                    uint32_t session, struct loss_counts *loss_counts)
{
    struct ring_reader *reader = g_new0(struct ring_reader, 1);

    reader->queue = queue;
    reader->compressor = trace_queue_compressor(queue);
    reader->sink = sink;
    reader->module_supplier = module_supplier_new();
    reader->session = session;
    reader->loss_counts = loss_counts;
    reader->processes = g_hash_table_new_full(NULL, NULL, NULL, process_streams_free);
    reader->thread = g_thread_new("ring-reader", run, reader);
    return reader;
}

void ring_reader_free(struct ring_reader *reader)
{
    trace_queue_close(reader->queue);
    g_thread_join(reader->thread);
    g_hash_table_unref(reader->processes);
    module_supplier_free(reader->module_supplier);
    g_free(reader);
}
