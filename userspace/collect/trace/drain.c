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

static void stop(struct drain *drain, GError *failure)
{
    DRAIN_LOCKED(drain);
    drain->has_stopped = true;
    drain->failure = failure;
}

static void end_frame(struct drain *drain, struct stream *stream)
{
    struct frame *frame = g_steal_pointer(&stream->frame);

    drain->open_bytes -= frame->record.size;
    compressor_submit(drain->compressor, frame);
    DRAIN_LOCKED(drain);
    g_ptr_array_add(stream->traced_process->trace_batch.frames, frame);
}

static struct trace_chunk take_chunk(struct stream *stream, uint8_t *bytes)
{
    return (struct trace_chunk){stream->id, stream->traced_process->process, stream->time, bytes,
                                ring_take_chunk(stream->ring, bytes)};
}

static void keep_chunk(struct drain *drain, struct stream *stream)
{
    if (!stream->frame) {
        stream->frame = compressor_begin_frame(drain->compressor, stream->id, stream->time);
        stream->frame_begun_ns = now_ns();
    }
    struct frame *frame = stream->frame;
    uint8_t *entry = frame->chunks + frame->record.size;
    struct trace_chunk chunk = take_chunk(stream, frame->squeezes ? drain->chunk : trace_frame_place(entry));
    uint32_t size = chunk.size ? trace_frame_put(entry, &chunk) : 0;

    frame->raw_size += chunk.size;
    frame->record.chunks += chunk.size != 0;
    frame->record.size += size;
    drain->open_bytes += size;
    if (frame->record.chunks == 0)
        frame_free(g_steal_pointer(&stream->frame));
    else if (compressor_frame_is_full(drain->compressor, frame) || drain->open_bytes > MAX_OPEN_BYTES)
        end_frame(drain, stream);
}

static void send_chunk(struct drain *drain, struct stream *stream)
{
    struct trace_chunk chunk = take_chunk(stream, drain->chunk);
    GError *failure = NULL;

    if (chunk.size && !drain->sink->take_chunk(drain->sink->data, &chunk, &failure))
        stop(drain, failure);
}

static GArray *take_unsent(struct drain *drain)
{
    DRAIN_LOCKED(drain);
    GArray *loads = drain->unsent;

    drain->unsent = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    return loads;
}

static void send_loads(struct drain *drain)
{
    g_autoptr(GArray) loads = take_unsent(drain);

    for (guint i = 0; i < loads->len && !drain->has_stopped; i++) {
        const struct batched_load *batched = &g_array_index(loads, struct batched_load, i);
        const struct recording_load *record = &batched->record;
        GError *failure = NULL;
        struct trace_load load = {record->process, record->index,
                                  sink_modules_get(drain->modules, batched->file, &failure), record->bias,
                                  record->time};

        if (!load.module || !drain->sink->take_load(drain->sink->data, &load, &failure))
            stop(drain, failure);
    }
}

static struct stream *find_stream(struct drain *drain, struct traced_process *traced_process, guint index)
{
    struct ring *ring = traced_process->rings->pdata[index];
    struct stream *stream = traced_process->streams->pdata[index];

    if (!ring || (!stream && !ring->ready && !ring->gaps && !ring->is_damaged))
        return NULL;
    DRAIN_LOCKED(drain);
    if (!stream) {
        stream = traced_process->streams->pdata[index] = g_new(struct stream, 1);
        *stream = (struct stream){traced_process, ring, drain->stream_count++,
                                  .place = traced_process->trace_batch.streams->len};
        g_array_append_vals(traced_process->trace_batch.streams,
                            &(struct batched_stream){stream->id, ring->owner, 0}, 1);
    }
    uint64_t *gaps =
        &g_array_index(traced_process->trace_batch.streams, struct batched_stream, stream->place).gaps;

    stream->is_cut |= ring->gaps > *gaps && (drain->has_stopped || drain->is_leaving);
    *gaps = ring->gaps - MIN(ring->gaps, stream->is_cut);
    return stream;
}

static void list_turns(struct drain *drain, const struct visit *visit, GArray *turns)
{
    struct traced_process *traced_process = visit->traced_process;

    rings_survey(traced_process->rings, visit->arena, drain->session, visit->is_last);
    g_ptr_array_set_size(traced_process->streams, (int)traced_process->rings->len);
    for (guint i = 0; i < traced_process->rings->len; i++) {
        struct stream *stream = find_stream(drain, traced_process, i);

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
static bool has_room(struct drain *drain, const struct traced_process *traced_process)
{
    DRAIN_LOCKED(drain);
    uint64_t total = compressor_total(drain->compressor);

    drain->has_stopped |= total >= drain->budget;
    return !drain->has_stopped && !drain->is_closing &&
           (traced_process->is_ending || total - drain->batched < BATCHES_KEPT * drain->batch);
}

static bool take_turns(struct drain *drain, const GArray *turns)
{
    bool has_worked = false;

    for (guint i = 0; i < turns->len; i++) {
        const struct turn *turn = &g_array_index(turns, struct turn, i);

        /* Room may have been made since one before it was passed over. */
        if (turn->chunk == turn->stream->ring->read && has_room(drain, turn->stream->traced_process)) {
            turn->stream->time = turn->time;
            (drain->sink ? send_chunk : keep_chunk)(drain, turn->stream);
            has_worked = true;
        }
    }
    return has_worked;
}

static void loss_counts_stream(const struct drain *drain, const struct stream *stream)
{
    loss_counts_add(drain->loss_counts, LOSS_TRACE_DAMAGED, NULL, stream->ring->is_damaged);
    loss_counts_add(drain->loss_counts, LOSS_TRACE_CUT, NULL,
                    stream->is_cut || stream->ring->read < stream->ring->ready);
}

static void end_visit(struct drain *drain, const struct visit *visit)
{
    uint64_t now = now_ns();

    for (guint i = 0; i < visit->traced_process->streams->len; i++) {
        struct stream *stream = visit->traced_process->streams->pdata[i];

        if (stream && stream->frame && (visit->is_last || now > stream->frame_begun_ns + FRAME_AGE))
            end_frame(drain, stream);
        if (stream && visit->is_last)
            loss_counts_stream(drain, stream);
    }
    if (!visit->is_last)
        return;
    DRAIN_LOCKED(drain);
    visit->traced_process->has_ended = true;
    g_cond_broadcast(&drain->ended);
}

/* NULL once the drain is closing. */
static GArray *plan_visits(struct drain *drain, int64_t pause_us)
{
    DRAIN_LOCKED(drain);
    GHashTableIter iterator;
    struct traced_process *traced_process;

    if (pause_us && !drain->is_closing)
        g_cond_wait_until(&drain->news, &drain->lock, g_get_monotonic_time() + pause_us);
    if (drain->is_closing)
        return NULL;
    GArray *visits = g_array_new(FALSE, FALSE, sizeof(struct visit));
    for (g_hash_table_iter_init(&iterator, drain->traced_processes);
         g_hash_table_iter_next(&iterator, NULL, (void **)&traced_process);) {
        if (!traced_process->has_ended)
            g_array_append_vals(
                visits, &(struct visit){traced_process, traced_process->arena, traced_process->is_ending}, 1);
    }
    return visits;
}

/* Returns whether it took anything. */
static bool make_pass(struct drain *drain, const GArray *visits)
{
    g_autoptr(GArray) turns = g_array_new(FALSE, FALSE, sizeof(struct turn));

    for (guint i = 0; i < visits->len; i++)
        list_turns(drain, &g_array_index(visits, struct visit, i), turns);
    g_array_sort(turns, compare_turns);
    if (drain->sink)
        send_loads(drain);
    bool has_worked = take_turns(drain, turns);
    for (guint i = 0; i < visits->len; i++)
        end_visit(drain, &g_array_index(visits, struct visit, i));
    return has_worked;
}

static void *run(void *drain)
{
    int64_t pause_us = 0;

    for (GArray *visits; (visits = plan_visits(drain, pause_us)); g_array_unref(visits)) {
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        if (make_pass(drain, visits)) {
            pause_us = 0;
            continue;
        }
        int64_t affordable = (int64_t)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * IDLE_SHARE / 1000;
        pause_us = CLAMP(pause_us + SHORTEST_PAUSE_US, 0, MAX(affordable, LONGEST_PAUSE_US));
    }
    return NULL;
}

struct drain *drain_new(const struct record_options *options, uint32_t session,
                        struct loss_counts *loss_counts)
{
    struct drain *drain = g_new0(struct drain, 1);
    uint64_t cap = options->max_size ? options->max_size : UINT64_MAX;

    drain->sink = options->sink;
    drain->session = session;
    drain->batch = MIN(cap / BATCHES_IN_CAP, MAX_BATCH);
    drain->budget = cap - 2 * drain->batch * BATCHES_KEPT;
    drain->loss_counts = loss_counts;
    drain->compressor = compressor_new((uint32_t)MIN(drain->batch, FRAME_BYTES));
    drain->traced_processes = g_hash_table_new_full(NULL, NULL, NULL, traced_process_free);
    drain->unsent = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    drain->modules = sink_modules_new();
    g_mutex_init(&drain->lock);
    g_cond_init(&drain->news);
    g_cond_init(&drain->ended);
    drain->thread = g_thread_new("drain", run, drain);
    return drain;
}

void drain_free(struct drain *drain)
{
    g_mutex_lock(&drain->lock);
    drain->is_closing = true;
    g_cond_signal(&drain->news);
    g_mutex_unlock(&drain->lock);
    g_thread_join(drain->thread);
    compressor_free(drain->compressor);
    g_hash_table_unref(drain->traced_processes);
    g_array_unref(drain->unsent);
    sink_modules_free(drain->modules);
    g_clear_error(&drain->failure);
    g_cond_clear(&drain->news);
    g_cond_clear(&drain->ended);
    g_mutex_clear(&drain->lock);
    g_free(drain);
}
