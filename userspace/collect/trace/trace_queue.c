#include "collect/trace/trace_queue.h"

#include "collect/arena/arena_file.h"
#include "collect/system/locked.h"

#define FRAME_BYTES (1U << 20)
#define MAX_BATCH_BYTES (8U << 20)
/* A recording ends some batches short of --max-size. So a batch is at most this fraction of that size. */
#define BATCHES_IN_MAX_SIZE 32
#define MAX_QUEUED_BATCHES 3

struct traced_process {
    int arena;
    bool has_stopped_writing;
    bool is_finished;          /* the ring reader has made its last pass */
    GArray *controls;          /* the uint64_t arena_module.control that each module had when last seen */
    struct trace_batch queued; /* some of its frames may still be with the compressor */
};

/* All sizes are of compressed frames. */
struct trace_queue {
    bool has_sink;
    uint64_t max_total_bytes;
    uint64_t batch_bytes; /* so many are worth a round of the store */
    struct compressor *compressor;

    GMutex lock; /* guards all below, and every struct traced_process */
    GCond wake_reader;
    GCond process_finished;
    GHashTable *processes; /* struct traced_process, by process_state.id */
    GArray *loads_for_sink;
    uint64_t taken_bytes; /* by the store */
    bool is_leaving;
    bool is_closed;
    bool has_stopped; /* at `max_total_bytes`, or because of `failure` */
    GError *failure;
};

static struct traced_process *traced_process_new(uint32_t process)
{
    struct traced_process traced = {.controls = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
                                    .queued = trace_batch_start(process)};

    return g_memdup2(&traced, sizeof(traced));
}

static void traced_process_free(void *data)
{
    struct traced_process *traced = data;

    g_array_unref(traced->controls);
    trace_batch_clear(&traced->queued);
    g_free(traced);
}

struct trace_queue *trace_queue_new(const struct record_options *options)
{
    struct trace_queue *queue = g_new0(struct trace_queue, 1);
    uint64_t max_size = options->max_size ? options->max_size : UINT64_MAX;

    queue->has_sink = options->sink != NULL;
    queue->batch_bytes = MIN(max_size / BATCHES_IN_MAX_SIZE, MAX_BATCH_BYTES);
    queue->max_total_bytes = max_size - 2 * queue->batch_bytes * MAX_QUEUED_BATCHES;
    queue->compressor = compressor_new((uint32_t)MIN(queue->batch_bytes, FRAME_BYTES));
    queue->processes = g_hash_table_new_full(NULL, NULL, NULL, traced_process_free);
    queue->loads_for_sink = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    g_mutex_init(&queue->lock);
    g_cond_init(&queue->wake_reader);
    g_cond_init(&queue->process_finished);
    return queue;
}

void trace_queue_free(struct trace_queue *queue)
{
    /* The compressor goes first, since it may still be working on the processes' frames. */
    compressor_free(queue->compressor);
    g_hash_table_unref(queue->processes);
    g_array_unref(queue->loads_for_sink);
    g_clear_error(&queue->failure);
    g_cond_clear(&queue->wake_reader);
    g_cond_clear(&queue->process_finished);
    g_mutex_clear(&queue->lock);
    g_free(queue);
}

static struct traced_process *find_process(const struct trace_queue *queue, uint32_t process)
{
    return g_hash_table_lookup(queue->processes, GUINT_TO_POINTER(process));
}

/* ---- For the main thread ---- */

/*
 * A module's first load counts from the start of the trace. A later one counts from now: the process is
 * waiting for its answer, so the module has not run at its new address yet.
 */
static void note_load(struct trace_queue *queue, struct traced_process *traced, uint32_t index,
                      const struct module_file *file)
{
    uint64_t *known = &g_array_index(traced->controls, uint64_t, index);
    uint64_t control = arena_read_module(traced->arena, index).control;

    if (!control || control == *known)
        return;
    struct batched_load load = {.file = file,
                                .record = {.process = traced->queued.process,
                                           .index = index,
                                           .bias = control - image_module(file->image)->control,
                                           .time = *known ? processor_cycles() : 0}};

    *known = control;
    g_array_append_val(traced->queued.loads, load);
    if (queue->has_sink)
        g_array_append_val(queue->loads_for_sink, load);
}

void trace_queue_follow(struct trace_queue *queue, const struct process_state *process)
{
    LOCKED(&queue->lock);
    struct traced_process *traced = find_process(queue, process->id);

    if (process->arena < 0)
        return;
    if (!traced) {
        traced = traced_process_new(process->id);
        g_hash_table_insert(queue->processes, GUINT_TO_POINTER(process->id), traced);
    }
    traced->arena = process->arena;
    g_array_set_size(traced->controls, process->files->len);
    for (guint i = 0; i < process->files->len; i++) {
        if (process->files->pdata[i])
            note_load(queue, traced, i, process->files->pdata[i]);
    }
}

void trace_queue_note_end(struct trace_queue *queue, uint32_t process)
{
    LOCKED(&queue->lock);
    struct traced_process *traced = find_process(queue, process);

    if (traced)
        traced->has_stopped_writing = true;
    g_cond_signal(&queue->wake_reader);
}

void trace_queue_note_leaving(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    queue->is_leaving = true;
}

bool trace_queue_has_backlog(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    return compressor_total(queue->compressor) - queue->taken_bytes >= queue->batch_bytes;
}

bool trace_queue_is_full(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    return queue->has_stopped && !queue->failure;
}

bool trace_queue_check(struct trace_queue *queue, GError **error)
{
    LOCKED(&queue->lock);
    if (queue->failure)
        g_propagate_error(error, g_error_copy(queue->failure));
    return !queue->failure;
}

/* ---- For the store ---- */

static bool has_later_file(const GArray *loads, uint32_t file_count)
{
    for (guint i = 0; i < loads->len; i++) {
        if (g_array_index(loads, struct batched_load, i).file->number > file_count)
            return true;
    }
    return false;
}

struct trace_batch trace_queue_take(struct trace_queue *queue, uint32_t process, uint32_t file_count)
{
    LOCKED(&queue->lock);
    struct trace_batch batch = trace_batch_start(process);
    struct traced_process *traced = find_process(queue, process);

    if (!traced || has_later_file(traced->queued.loads, file_count))
        return batch;
    const struct trace_batch *queued = &traced->queued;

    g_array_append_vals(batch.loads, queued->loads->data, queued->loads->len);
    g_array_set_size(queued->loads, 0);
    g_array_append_vals(batch.streams, queued->streams->data, queued->streams->len);
    /* A stream's frames must be stored in order, so this stops at the first that is not ready. */
    while (queued->frames->len && compressor_is_done(queue->compressor, queued->frames->pdata[0])) {
        struct compressor_frame *frame = g_ptr_array_steal_index(queued->frames, 0);

        queue->taken_bytes += frame->record.stored;
        g_ptr_array_add(batch.frames, frame);
    }
    return batch;
}

/* Only the store touches the frames of a finished process, so it may then read them without the lock. */
static const struct traced_process *await_finish(struct trace_queue *queue, uint32_t process)
{
    LOCKED(&queue->lock);
    const struct traced_process *traced = find_process(queue, process);

    while (traced && !traced->is_finished)
        g_cond_wait(&queue->process_finished, &queue->lock);
    return traced;
}

struct trace_batch trace_queue_take_last(struct trace_queue *queue, uint32_t process)
{
    trace_queue_note_end(queue, process);
    const struct traced_process *traced = await_finish(queue, process);

    for (guint i = 0; traced && i < traced->queued.frames->len; i++)
        compressor_wait(queue->compressor, traced->queued.frames->pdata[i]);
    struct trace_batch batch = trace_queue_take(queue, process, UINT32_MAX);

    LOCKED(&queue->lock);
    g_hash_table_remove(queue->processes, GUINT_TO_POINTER(process));
    return batch;
}

/* ---- For the ring reader ---- */

struct compressor *trace_queue_compressor(const struct trace_queue *queue)
{
    return queue->compressor;
}

GArray *trace_queue_await_pass(struct trace_queue *queue, int64_t pause_us)
{
    LOCKED(&queue->lock);
    GHashTableIter iterator;
    const struct traced_process *traced;

    if (pause_us && !queue->is_closed)
        g_cond_wait_until(&queue->wake_reader, &queue->lock, g_get_monotonic_time() + pause_us);
    if (queue->is_closed)
        return NULL;
    GArray *processes = g_array_new(FALSE, FALSE, sizeof(struct process_to_read));

    g_hash_table_iter_init(&iterator, queue->processes);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&traced)) {
        struct process_to_read process = {traced->queued.process, traced->arena, traced->has_stopped_writing};

        if (!traced->is_finished)
            g_array_append_val(processes, process);
    }
    return processes;
}

void trace_queue_close(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    queue->is_closed = true;
    g_cond_signal(&queue->wake_reader);
}

bool trace_queue_has_room(struct trace_queue *queue, uint32_t process)
{
    LOCKED(&queue->lock);
    uint64_t total_bytes = compressor_total(queue->compressor);

    queue->has_stopped |= total_bytes >= queue->max_total_bytes;
    if (queue->has_stopped || queue->is_closed)
        return false;
    /* The store may be waiting in trace_queue_take_last() for this process, and then cannot make room. */
    return find_process(queue, process)->has_stopped_writing ||
           total_bytes - queue->taken_bytes < MAX_QUEUED_BATCHES * queue->batch_bytes;
}

bool trace_queue_is_ending(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    return queue->has_stopped || queue->is_leaving;
}

void trace_queue_put_stream(struct trace_queue *queue, uint32_t process, uint32_t index,
                            struct batched_stream stream)
{
    LOCKED(&queue->lock);
    GArray *streams = find_process(queue, process)->queued.streams;

    g_array_set_size(streams, MAX(streams->len, index + 1));
    g_array_index(streams, struct batched_stream, index) = stream;
}

void trace_queue_add_frame(struct trace_queue *queue, uint32_t process, struct compressor_frame *frame)
{
    compressor_submit(queue->compressor, frame);
    LOCKED(&queue->lock);
    g_ptr_array_add(find_process(queue, process)->queued.frames, frame);
}

void trace_queue_finish_process(struct trace_queue *queue, uint32_t process)
{
    LOCKED(&queue->lock);
    find_process(queue, process)->is_finished = true;
    g_cond_broadcast(&queue->process_finished);
}

GArray *trace_queue_take_loads_for_sink(struct trace_queue *queue)
{
    LOCKED(&queue->lock);
    GArray *loads = queue->loads_for_sink;

    queue->loads_for_sink = g_array_new(FALSE, FALSE, sizeof(struct batched_load));
    return queue->has_stopped ? g_array_set_size(loads, 0) : loads;
}

void trace_queue_fail(struct trace_queue *queue, GError *failure)
{
    LOCKED(&queue->lock);
    queue->has_stopped = true;
    queue->failure = failure;
}
