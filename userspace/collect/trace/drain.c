/*
 * The drain works in passes. Each finds the chunks that are ready in all rings, and takes them in order of
 * time. It holds the lock only for moments, so a slow sink or disk never keeps a process from its answer.
 */
#include "collect/trace/drain_parts.h"
#include "collect/trace/trace_rings.h"

#define FRAME_BYTES (1U << 20)
/* A frame is ended early when it is this old, so that a recording is fresh, or when all take this much. */
#define FRAME_AGE NS_PER_SECOND
#define MAX_OPEN_BYTES (64U << 20)
#define MAX_BATCH (8U << 20)
/* The recording ends some batches short of its cap, so a batch is at most one part in so many of that. */
#define BATCHES_IN_CAP 32
#define BATCHES_KEPT 3
/* A ring can fill in a millisecond. Pauses grow while nothing comes, and with the cost of a pass. */
#define SHORTEST_PAUSE_US 100
#define LONGEST_PAUSE_US 1000
#define IDLE_SHARE 20

struct stream {
    struct traced_process *traced_process;
    struct ring *ring;
    uint32_t id;
    uint32_t place; /* in the haul's `streams` */
    uint64_t time;  /* of the last chunk that was taken */
    bool is_cut;    /* its last gap is only the end of the recording */
    struct frame *frame;
    uint64_t frame_begun_ns;
};

struct turn {
    struct stream *stream;
    uint64_t chunk;
    uint64_t time;
};

/* A tap, as it was when the pass began. */
struct visit {
    struct traced_process *traced_process;
    int arena;
    bool is_last;
};

static void stream_free(void *data)
{
    struct stream *stream = data;

    if (stream)
        g_clear_pointer(&stream->frame, frame_free);
    g_free(stream);
}

struct traced_process *traced_process_new(uint32_t process)
{
    struct traced_process traced_process = {
        .process = process,
        .controls = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .trace_batch = trace_batch_start(process),
        .rings = g_ptr_array_new_with_free_func(g_free),
        .streams = g_ptr_array_new_with_free_func(stream_free),
    };

    return g_memdup2(&traced_process, sizeof(traced_process));
}

void traced_process_free(void *data)
{
    struct traced_process *traced_process = data;

    g_array_unref(traced_process->controls);
    trace_batch_clear(&traced_process->trace_batch);
    g_ptr_array_unref(traced_process->rings);
    g_ptr_array_unref(traced_process->streams);
    g_free(traced_process);
}

static void stop(struct trace_queue *trace_queue, GError *failure)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    trace_queue->has_stopped = true;
    trace_queue->failure = failure;
}

static void end_frame(struct trace_queue *trace_queue, struct stream *stream)
{
    struct frame *frame = g_steal_pointer(&stream->frame);

    trace_queue->open_bytes -= frame->record.size;
    compressor_submit(trace_queue->compressor, frame);
    TRACE_QUEUE_LOCKED(trace_queue);
    g_ptr_array_add(stream->traced_process->trace_batch.frames, frame);
}

static struct trace_chunk take_chunk(struct stream *stream, uint8_t *bytes)
{
    return (struct trace_chunk){stream->id, stream->traced_process->process, stream->time, bytes,
                                ring_take_chunk(stream->ring, bytes)};
}

static void keep_chunk(struct trace_queue *trace_queue, struct stream *stream)
{
    if (!stream->frame) {
        stream->frame = compressor_begin_frame(trace_queue->compressor, stream->id, stream->time);
        stream->frame_begun_ns = now_ns();
    }
    struct frame *frame = stream->frame;
    uint8_t *entry = frame->chunks + frame->record.size;
    struct trace_chunk chunk =
        take_chunk(stream, frame->squeezes ? trace_queue->chunk : trace_frame_place(entry));
    uint32_t size = chunk.size ? trace_frame_put(entry, &chunk) : 0;

    frame->raw_size += chunk.size;
    frame->record.chunks += chunk.size != 0;
    frame->record.size += size;
    trace_queue->open_bytes += size;
    if (frame->record.chunks == 0)
        frame_free(g_steal_pointer(&stream->frame));
    else if (compressor_frame_is_full(trace_queue->compressor, frame) ||
             trace_queue->open_bytes > MAX_OPEN_BYTES)
        end_frame(trace_queue, stream);
}

static void send_chunk(struct trace_queue *trace_queue, struct stream *stream)
{
    struct trace_chunk chunk = take_chunk(stream, trace_queue->chunk);
    GError *failure = NULL;

    if (chunk.size && !trace_queue->sink->take_chunk(trace_queue->sink->data, &chunk, &failure))
        stop(trace_queue, failure);
}

static GArray *take_unsent(struct trace_queue *trace_queue)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    GArray *loads = trace_queue->unsent;

    trace_queue->unsent = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    return loads;
}

static void send_loads(struct trace_queue *trace_queue)
{
    g_autoptr(GArray) loads = take_unsent(trace_queue);

    for (guint i = 0; i < loads->len && !trace_queue->has_stopped; i++) {
        const struct batched_load *batched = &g_array_index(loads, struct batched_load, i);
        const struct recording_load *record = &batched->record;
        GError *failure = NULL;
        struct trace_load load = {record->process, record->index,
                                  sink_modules_get(trace_queue->modules, batched->file, &failure),
                                  record->bias, record->time};

        if (!load.module || !trace_queue->sink->take_load(trace_queue->sink->data, &load, &failure))
            stop(trace_queue, failure);
    }
}

static struct stream *find_stream(struct trace_queue *trace_queue, struct traced_process *traced_process,
                                  guint index)
{
    struct ring *ring = traced_process->rings->pdata[index];
    struct stream *stream = traced_process->streams->pdata[index];

    if (!ring || (!stream && !ring->ready && !ring->gaps && !ring->is_damaged))
        return NULL;
    TRACE_QUEUE_LOCKED(trace_queue);
    if (!stream) {
        stream = traced_process->streams->pdata[index] = g_new(struct stream, 1);
        *stream = (struct stream){traced_process, ring, trace_queue->stream_count++,
                                  .place = traced_process->trace_batch.streams->len};
        g_array_append_vals(traced_process->trace_batch.streams,
                            &(struct batched_stream){stream->id, ring->owner, 0}, 1);
    }
    uint64_t *gaps =
        &g_array_index(traced_process->trace_batch.streams, struct batched_stream, stream->place).gaps;

    stream->is_cut |= ring->gaps > *gaps && (trace_queue->has_stopped || trace_queue->is_leaving);
    *gaps = ring->gaps - MIN(ring->gaps, stream->is_cut);
    return stream;
}

static void list_turns(struct trace_queue *trace_queue, const struct visit *visit, GArray *turns)
{
    struct traced_process *traced_process = visit->traced_process;

    rings_survey(traced_process->rings, visit->arena, trace_queue->session, visit->is_last);
    g_ptr_array_set_size(traced_process->streams, (int)traced_process->rings->len);
    for (guint i = 0; i < traced_process->rings->len; i++) {
        struct stream *stream = find_stream(trace_queue, traced_process, i);

        if (!stream)
            continue;
        for (struct turn turn = {stream, stream->ring->read, stream->time}; turn.chunk < stream->ring->ready;
             turn.chunk++) {
            turn.time = ring_chunk_time(stream->ring, turn.chunk, turn.time);
            g_array_append_val(turns, turn);
        }
    }
}

static int compare_turns(const void *first, const void *second)
{
    uint64_t first_time = ((const struct turn *)first)->time;
    uint64_t second_time = ((const struct turn *)second)->time;

    return (first_time > second_time) - (first_time < second_time);
}

/* The store may be waiting for a tap that is ending, and so cannot make room. */
static bool has_room(struct trace_queue *trace_queue, const struct traced_process *traced_process)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    uint64_t total = compressor_total(trace_queue->compressor);

    trace_queue->has_stopped |= total >= trace_queue->budget;
    return !trace_queue->has_stopped && !trace_queue->is_closing &&
           (traced_process->is_ending || total - trace_queue->batched < BATCHES_KEPT * trace_queue->batch);
}

static bool take_turns(struct trace_queue *trace_queue, const GArray *turns)
{
    bool has_worked = false;

    for (guint i = 0; i < turns->len; i++) {
        const struct turn *turn = &g_array_index(turns, struct turn, i);

        /* Room may have been made since one before it was passed over. */
        if (turn->chunk == turn->stream->ring->read && has_room(trace_queue, turn->stream->traced_process)) {
            turn->stream->time = turn->time;
            (trace_queue->sink ? send_chunk : keep_chunk)(trace_queue, turn->stream);
            has_worked = true;
        }
    }
    return has_worked;
}

static void loss_counts_stream(const struct trace_queue *trace_queue, const struct stream *stream)
{
    loss_counts_add(trace_queue->loss_counts, LOSS_TRACE_DAMAGED, NULL, stream->ring->is_damaged);
    loss_counts_add(trace_queue->loss_counts, LOSS_TRACE_CUT, NULL,
                    stream->is_cut || stream->ring->read < stream->ring->ready);
}

static void end_visit(struct trace_queue *trace_queue, const struct visit *visit)
{
    uint64_t now = now_ns();

    for (guint i = 0; i < visit->traced_process->streams->len; i++) {
        struct stream *stream = visit->traced_process->streams->pdata[i];

        if (stream && stream->frame && (visit->is_last || now > stream->frame_begun_ns + FRAME_AGE))
            end_frame(trace_queue, stream);
        if (stream && visit->is_last)
            loss_counts_stream(trace_queue, stream);
    }
    if (!visit->is_last)
        return;
    TRACE_QUEUE_LOCKED(trace_queue);
    visit->traced_process->has_ended = true;
    g_cond_broadcast(&trace_queue->ended);
}

/* NULL once the drain is closing. */
static GArray *plan_visits(struct trace_queue *trace_queue, int64_t pause_us)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    GHashTableIter iterator;
    struct traced_process *traced_process;

    if (pause_us && !trace_queue->is_closing)
        g_cond_wait_until(&trace_queue->news, &trace_queue->lock, g_get_monotonic_time() + pause_us);
    if (trace_queue->is_closing)
        return NULL;
    GArray *visits = g_array_new(FALSE, FALSE, sizeof(struct visit));
    for (g_hash_table_iter_init(&iterator, trace_queue->traced_processes);
         g_hash_table_iter_next(&iterator, NULL, (void **)&traced_process);) {
        if (!traced_process->has_ended)
            g_array_append_vals(
                visits, &(struct visit){traced_process, traced_process->arena, traced_process->is_ending}, 1);
    }
    return visits;
}

/* Returns whether it took anything. */
static bool make_pass(struct trace_queue *trace_queue, const GArray *visits)
{
    g_autoptr(GArray) turns = g_array_new(FALSE, FALSE, sizeof(struct turn));

    for (guint i = 0; i < visits->len; i++)
        list_turns(trace_queue, &g_array_index(visits, struct visit, i), turns);
    g_array_sort(turns, compare_turns);
    if (trace_queue->sink)
        send_loads(trace_queue);
    bool has_worked = take_turns(trace_queue, turns);
    for (guint i = 0; i < visits->len; i++)
        end_visit(trace_queue, &g_array_index(visits, struct visit, i));
    return has_worked;
}

static void *run(void *trace_queue)
{
    int64_t pause_us = 0;

    for (GArray *visits; (visits = plan_visits(trace_queue, pause_us)); g_array_unref(visits)) {
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        if (make_pass(trace_queue, visits)) {
            pause_us = 0;
            continue;
        }
        int64_t affordable = (int64_t)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * IDLE_SHARE / 1000;
        pause_us = CLAMP(pause_us + SHORTEST_PAUSE_US, 0, MAX(affordable, LONGEST_PAUSE_US));
    }
    return NULL;
}

struct trace_queue *trace_queue_new(const struct record_options *options, uint32_t session,
                                    struct loss_counts *loss_counts)
{
    struct trace_queue *trace_queue = g_new0(struct trace_queue, 1);
    uint64_t cap = options->max_size ? options->max_size : UINT64_MAX;

    trace_queue->sink = options->sink;
    trace_queue->session = session;
    trace_queue->batch = MIN(cap / BATCHES_IN_CAP, MAX_BATCH);
    trace_queue->budget = cap - 2 * trace_queue->batch * BATCHES_KEPT;
    trace_queue->loss_counts = loss_counts;
    trace_queue->compressor = compressor_new((uint32_t)MIN(trace_queue->batch, FRAME_BYTES));
    trace_queue->traced_processes = g_hash_table_new_full(NULL, NULL, NULL, traced_process_free);
    trace_queue->unsent = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    trace_queue->modules = sink_modules_new();
    g_mutex_init(&trace_queue->lock);
    g_cond_init(&trace_queue->news);
    g_cond_init(&trace_queue->ended);
    trace_queue->thread = g_thread_new("drain", run, trace_queue);
    return trace_queue;
}

void trace_queue_free(struct trace_queue *trace_queue)
{
    g_mutex_lock(&trace_queue->lock);
    trace_queue->is_closing = true;
    g_cond_signal(&trace_queue->news);
    g_mutex_unlock(&trace_queue->lock);
    g_thread_join(trace_queue->thread);
    compressor_free(trace_queue->compressor);
    g_hash_table_unref(trace_queue->traced_processes);
    g_array_unref(trace_queue->unsent);
    sink_modules_free(trace_queue->modules);
    g_clear_error(&trace_queue->failure);
    g_cond_clear(&trace_queue->news);
    g_cond_clear(&trace_queue->ended);
    g_mutex_clear(&trace_queue->lock);
    g_free(trace_queue);
}
