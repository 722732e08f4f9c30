#include "analysis/trace/batch_queue.h"

#include <string.h>

#define CRATES 8
#define CRATE_BYTES (256 << 10)

/* Batches, each followed by its steps and its words. An empty one ends the thread. */
struct crate {
    char *bytes;
    size_t size;
    size_t room;
    bool has_failed; /* this or an earlier one */
};

struct batch_queue {
    reference_consumer *consume;
    void *data;
    GThread *thread;
    GAsyncQueue *full;
    GAsyncQueue *empty;
    struct crate crates[CRATES];
    struct crate *filling;
    /* Copies, by index. The decoder keeps writing beside its own, which would stall both threads. */
    GPtrArray *subblocks;
};

struct batch_queue *batch_queue_new(reference_consumer *consume, void *data)
{
    struct batch_queue *batch_queue = g_new0(struct batch_queue, 1);

    batch_queue->consume = consume;
    batch_queue->data = data;
    batch_queue->full = g_async_queue_new();
    batch_queue->empty = g_async_queue_new();
    batch_queue->subblocks = g_ptr_array_new_with_free_func(g_free);
    batch_queue->filling = batch_queue->crates;
    for (int i = 1; i < CRATES; i++)
        g_async_queue_push(batch_queue->empty, &batch_queue->crates[i]);
    return batch_queue;
}

void batch_queue_free(struct batch_queue *batch_queue)
{
    if (!batch_queue)
        return;
    batch_queue_finish(batch_queue, NULL);
    for (int i = 0; i < CRATES; i++)
        g_free(batch_queue->crates[i].bytes);
    g_async_queue_unref(batch_queue->full);
    g_async_queue_unref(batch_queue->empty);
    g_ptr_array_unref(batch_queue->subblocks);
    g_free(batch_queue);
}

static size_t size_of(const struct reference_batch *batch)
{
    return sizeof *batch + batch->step_count * sizeof *batch->steps +
           batch->word_count * sizeof *batch->words;
}

static void *consume_crates(void *data)
{
    struct batch_queue *batch_queue = data;
    GError *failure = NULL;

    for (struct crate *crate; (crate = g_async_queue_pop(batch_queue->full))->size;) {
        for (size_t done = 0; done < crate->size && !failure;) {
            const struct reference_batch *batch = (const void *)(crate->bytes + done);

            batch_queue->consume(batch_queue->data, batch, &failure);
            done += size_of(batch);
        }
        crate->size = 0;
        crate->has_failed = failure != NULL;
        g_async_queue_push(batch_queue->empty, crate);
    }
    return failure;
}

static void send_crate(struct batch_queue *batch_queue)
{
    if (!batch_queue->filling->size)
        return;
    g_async_queue_push(batch_queue->full, batch_queue->filling);
    batch_queue->filling = g_async_queue_pop(batch_queue->empty);
}

bool batch_queue_finish(struct batch_queue *batch_queue, GError **error)
{
    if (!batch_queue->thread)
        return true;
    send_crate(batch_queue);
    g_async_queue_push(batch_queue->full, batch_queue->filling);

    GError *failure = g_thread_join(g_steal_pointer(&batch_queue->thread));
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
    struct batch_queue *batch_queue = data;
    size_t size = size_of(batch);

    if (!batch_queue->thread &&
        !(batch_queue->thread = g_thread_try_new("simulator", consume_crates, batch_queue, error)))
        return false;
    if (batch_queue->filling->size + size > batch_queue->filling->room)
        send_crate(batch_queue);

    struct crate *crate = batch_queue->filling;
    if (crate->has_failed)
        return batch_queue_finish(batch_queue, error);
    if (crate->room < size) {
        crate->room = MAX(size, CRATE_BYTES);
        crate->bytes = g_realloc(crate->bytes, crate->room);
    }

    struct reference_batch *copy = (void *)(crate->bytes + crate->size);
    struct trace_step *steps = (struct trace_step *)(copy + 1);
    *copy = *batch;
    copy->steps = steps;
    copy->words = memcpy(steps + batch->step_count, batch->words, batch->word_count * sizeof *batch->words);
    copy_steps(batch_queue->subblocks, batch, steps);
    crate->size += size;
    return true;
}
