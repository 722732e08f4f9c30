/* The drain, as the main thread and the store see it. */
#include "collect/arena/arena_file.h"
#include "collect/trace/drain_parts.h"

struct trace_batch trace_batch_start(uint32_t process)
{
    return (struct trace_batch){process, g_array_new(FALSE, FALSE, sizeof(struct batched_load)),
                                g_array_new(FALSE, FALSE, sizeof(struct batched_stream)),
                                g_ptr_array_new_with_free_func(frame_free)};
}

void trace_batch_clear(struct trace_batch *trace_batch)
{
    g_clear_pointer(&trace_batch->loads, g_array_unref);
    g_clear_pointer(&trace_batch->streams, g_array_unref);
    g_clear_pointer(&trace_batch->frames, g_ptr_array_unref);
}

static struct traced_process *find_traced_process(const struct trace_queue *trace_queue, uint32_t process)
{
    return g_hash_table_lookup(trace_queue->traced_processes, GUINT_TO_POINTER(process));
}

/* The process is waiting for its answer, so the module has not run at its new place yet. */
static void note_load(struct trace_queue *trace_queue, struct traced_process *traced_process, uint32_t index,
                      const struct module_file *file)
{
    uint64_t *known = &g_array_index(traced_process->controls, uint64_t, index);
    uint64_t control = arena_read_module(traced_process->arena, index).control;
    struct batched_load load = {file,
                                {traced_process->process, index, 0,
                                 control - image_module(file->image)->control,
                                 *known ? machine_cycles() : 0}};

    if (!control || control == *known)
        return;
    *known = control;
    g_array_append_val(traced_process->trace_batch.loads, load);
    if (trace_queue->sink)
        g_array_append_val(trace_queue->unsent, load);
}

void trace_queue_follow(struct trace_queue *trace_queue, const struct process_state *process)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    struct traced_process *traced_process = find_traced_process(trace_queue, process->id);

    if (process->arena < 0)
        return;
    if (!traced_process)
        g_hash_table_insert(trace_queue->traced_processes, GUINT_TO_POINTER(process->id),
                            traced_process = traced_process_new(process->id));
    traced_process->arena = process->arena;
    g_array_set_size(traced_process->controls, process->files->len);
    for (guint i = 0; i < process->files->len; i++) {
        if (process->files->pdata[i])
            note_load(trace_queue, traced_process, i, process->files->pdata[i]);
    }
}

void trace_queue_note_end(struct trace_queue *trace_queue, uint32_t process)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    struct traced_process *traced_process = find_traced_process(trace_queue, process);

    if (traced_process)
        traced_process->is_ending = true;
    g_cond_signal(&trace_queue->news);
}

void trace_queue_note_leaving(struct trace_queue *trace_queue)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    trace_queue->is_leaving = true;
}

bool trace_queue_has_backlog(struct trace_queue *trace_queue)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    return compressor_total(trace_queue->compressor) - trace_queue->batched >= trace_queue->batch;
}

bool trace_queue_is_full(struct trace_queue *trace_queue)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    return trace_queue->has_stopped && !trace_queue->failure;
}

bool trace_queue_check(struct trace_queue *trace_queue, GError **error)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    if (trace_queue->failure)
        g_propagate_error(error, g_error_copy(trace_queue->failure));
    return !trace_queue->failure;
}

static bool has_later_file(const GArray *loads, uint32_t file_count)
{
    for (guint i = 0; i < loads->len; i++) {
        if (g_array_index(loads, struct batched_load, i).file->number > file_count)
            return true;
    }
    return false;
}

struct trace_batch trace_queue_take(struct trace_queue *trace_queue, uint32_t process, uint32_t file_count)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    struct trace_batch trace_batch = trace_batch_start(process);
    struct traced_process *traced_process = find_traced_process(trace_queue, process);

    if (!traced_process || has_later_file(traced_process->trace_batch.loads, file_count))
        return trace_batch;
    g_array_append_vals(trace_batch.loads, traced_process->trace_batch.loads->data,
                        traced_process->trace_batch.loads->len);
    g_array_set_size(traced_process->trace_batch.loads, 0);
    g_array_append_vals(trace_batch.streams, traced_process->trace_batch.streams->data,
                        traced_process->trace_batch.streams->len);
    for (GPtrArray *kept = traced_process->trace_batch.frames;
         kept->len && compressor_has_packed(trace_queue->compressor, kept->pdata[0]);) {
        struct frame *frame = g_ptr_array_steal_index(kept, 0);

        trace_queue->batched += frame->record.stored;
        g_ptr_array_add(trace_batch.frames, frame);
    }
    return trace_batch;
}

/* Only the store touches a tap that has ended. */
static struct traced_process *await_end(struct trace_queue *trace_queue, uint32_t process)
{
    TRACE_QUEUE_LOCKED(trace_queue);
    struct traced_process *traced_process = find_traced_process(trace_queue, process);

    while (traced_process && !traced_process->has_ended)
        g_cond_wait(&trace_queue->ended, &trace_queue->lock);
    return traced_process;
}

struct trace_batch trace_queue_take_last(struct trace_queue *trace_queue, uint32_t process)
{
    trace_queue_note_end(trace_queue, process);
    const struct traced_process *traced_process = await_end(trace_queue, process);

    for (guint i = 0; traced_process && i < traced_process->trace_batch.frames->len; i++)
        compressor_wait(trace_queue->compressor, traced_process->trace_batch.frames->pdata[i]);
    struct trace_batch trace_batch = trace_queue_take(trace_queue, process, UINT32_MAX);

    TRACE_QUEUE_LOCKED(trace_queue);
    g_hash_table_remove(trace_queue->traced_processes, GUINT_TO_POINTER(process));
    return trace_batch;
}

void trace_batch_store(const struct trace_batch *trace_batch, struct ledger *ledger,
                       const struct history *history)
{
    g_autoptr(GHashTable) stored = g_hash_table_new(NULL, NULL);
    uint64_t gaps = 0;

    for (guint i = 0; i < trace_batch->loads->len; i++) {
        struct batched_load load = g_array_index(trace_batch->loads, struct batched_load, i);

        load.record.module = ledger_module(ledger, load.file->number);
        if (load.record.module)
            recording_add_load(ledger->writer, &load.record);
    }
    for (guint i = 0; i < trace_batch->streams->len; i++) {
        const struct batched_stream *stream = &g_array_index(trace_batch->streams, struct batched_stream, i);
        uint32_t thread = history_thread(history, stream->owner);

        /* It has none only if the arena's table was overwritten. */
        if (thread && g_hash_table_add(stored, GUINT_TO_POINTER(stream->id)))
            recording_put_stream(ledger->writer, stream->id, thread, stream->gaps);
        gaps += stream->gaps;
    }
    for (guint i = 0; i < trace_batch->frames->len; i++) {
        const struct frame *frame = trace_batch->frames->pdata[i];

        if (g_hash_table_contains(stored, GUINT_TO_POINTER(frame->record.stream)))
            recording_add_frame(ledger->writer, &frame->record, frame->data);
        else
            loss_counts_add(ledger->loss_counts, LOSS_TRACE_DAMAGED, NULL, 1);
        ledger->traces.stored_bytes += frame->record.stored;
    }
    recording_put_loss(ledger->writer, trace_batch->process, LOSS_TRACE_GAPS, NULL, gaps);
    ledger->traces.has_gaps |= gaps != 0;
}
