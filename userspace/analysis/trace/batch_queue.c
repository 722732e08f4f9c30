#include "analysis/trace/batch_queue.h"

#include <string.h>

#define BUFFERS 8
#define BUFFER_BYTES (256 << 10)

/* Holds batches, each followed by its steps and its words. An empty buffer tells the thread to end. */
struct batch_buffer {
    char *bytes;
    size_t size;
    size_t room;
    bool has_failed; /* the consumer failed on this buffer or an earlier one */
};

struct batch_queue {
    reference_consumer *consume;
    void *data;
    GThread *thread;
    GAsyncQueue *full;
    GAsyncQueue *empty;
    struct batch_buffer buffers[BUFFERS];
    struct batch_buffer *filling;
    /*
     * Copies of the subblocks, by index. The decoder keeps writing `executions` right beside its own, and
     * sharing those cache lines would stall both threads.
     */
    GPtrArray *subblocks;
};

struct batch_queue *batch_queue_new(reference_consumer *consume, void *data)
{
    struct batch_queue *queue = g_new0(struct batch_queue, 1);

    queue->consume = consume;
    queue->data = data;
    queue->full = g_async_queue_new();
    queue->empty = g_async_queue_new();
    queue->subblocks = g_ptr_array_new_with_free_func(g_free);
    queue->filling = queue->buffers;
    for (int i = 1; i < BUFFERS; i++)
        g_async_queue_push(queue->empty, &queue->buffers[i]);
    return queue;
}

void batch_queue_free(struct batch_queue *queue)
{
    if (!queue)
        return;
    batch_queue_finish(queue, NULL);
    for (int i = 0; i < BUFFERS; i++)
        g_free(queue->buffers[i].bytes);
    g_async_queue_unref(queue->full);
    g_async_queue_unref(queue->empty);
    g_ptr_array_unref(queue->subblocks);
    g_free(queue);
}

static size_t size_of(const struct reference_batch *batch)
{
    return sizeof *batch + batch->step_count * sizeof *batch->steps +
           batch->word_count * sizeof *batch->words;
}

/* The thread. It returns the consumer's GError, if any. */
static void *consume_buffers(void *data)
{
    struct batch_queue *queue = data;
    GError *failure = NULL;

    for (struct batch_buffer *buffer; (buffer = g_async_queue_pop(queue->full))->size;) {
        for (size_t done = 0; done < buffer->size && !failure;) {
            const struct reference_batch *batch = (const void *)(buffer->bytes + done);

            queue->consume(queue->data, batch, &failure);
            done += size_of(batch);
        }
        buffer->size = 0;
        buffer->has_failed = failure != NULL;
        g_async_queue_push(queue->empty, buffer);
    }
    return failure;
}

static void send_buffer(struct batch_queue *queue)
{
    if (!queue->filling->size)
        return;
    g_async_queue_push(queue->full, queue->filling);
    queue->filling = g_async_queue_pop(queue->empty);
}

bool batch_queue_finish(struct batch_queue *queue, GError **error)
{
    if (!queue->thread)
        return true;
    send_buffer(queue);
    g_async_queue_push(queue->full, queue->filling);

    GError *failure = g_thread_join(g_steal_pointer(&queue->thread));
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static void copy_steps(GPtrArray *subblocks, const struct reference_batch *batch, struct trace_step *copy)
{
    if (subblocks->len < batch->subblock_count)
        g_ptr_array_set_size(subblocks, (gint)batch->subblock_count);

    struct subblock **copies = (struct subblock **)subblocks->pdata;
    for (const struct trace_step *step = batch->steps, *end = step + batch->step_count; step < end; step++) {
        struct subblock **subblock = &copies[step->subblock->index];

        if (G_UNLIKELY(!*subblock)) {
            *subblock = g_memdup2(step->subblock, sizeof **subblock);
            (*subblock)->module = NULL;
        }
        *copy++ = (struct trace_step){*subblock, step->bias};
    }
}

bool batch_queue_take(void *data, const struct reference_batch *batch, GError **error)
{
    struct batch_queue *queue = data;
    size_t size = size_of(batch);

    if (!queue->thread && !(queue->thread = g_thread_try_new("simulator", consume_buffers, queue, error)))
        return false;
    if (queue->filling->size + size > queue->filling->room)
        send_buffer(queue);

    struct batch_buffer *buffer = queue->filling;
    if (buffer->has_failed)
        return batch_queue_finish(queue, error);
    if (buffer->room < size) {
        buffer->room = MAX(size, BUFFER_BYTES);
        buffer->bytes = g_realloc(buffer->bytes, buffer->room);
    }

    struct reference_batch *copy = (void *)(buffer->bytes + buffer->size);
    struct trace_step *steps = (struct trace_step *)(copy + 1);
    *copy = *batch;
    copy->steps = steps;
    copy->words = memcpy(steps + batch->step_count, batch->words, batch->word_count * sizeof *batch->words);
    copy_steps(queue->subblocks, batch, steps);
    buffer->size += size;
    return true;
}
