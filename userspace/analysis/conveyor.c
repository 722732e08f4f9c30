#include "analysis/conveyor.h"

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

struct conveyor {
    reference_consumer *consume;
    void *data;
    GThread *thread;
    GAsyncQueue *full;
    GAsyncQueue *empty;
    struct crate crates[CRATES];
    struct crate *filling;
    /* Copies, by index. The decoder keeps writing beside its own, which would stall both threads. */
    GPtrArray *stretches;
};

struct conveyor *conveyor_new(reference_consumer *consume, void *data)
{
    struct conveyor *conveyor = g_new0(struct conveyor, 1);

    conveyor->consume = consume;
    conveyor->data = data;
    conveyor->full = g_async_queue_new();
    conveyor->empty = g_async_queue_new();
    conveyor->stretches = g_ptr_array_new_with_free_func(g_free);
    conveyor->filling = conveyor->crates;
    for (int i = 1; i < CRATES; i++)
        g_async_queue_push(conveyor->empty, &conveyor->crates[i]);
    return conveyor;
}

void conveyor_free(struct conveyor *conveyor)
{
    if (!conveyor)
        return;
    conveyor_finish(conveyor, NULL);
    for (int i = 0; i < CRATES; i++)
        g_free(conveyor->crates[i].bytes);
    g_async_queue_unref(conveyor->full);
    g_async_queue_unref(conveyor->empty);
    g_ptr_array_unref(conveyor->stretches);
    g_free(conveyor);
}

static size_t size_of(const struct reference_batch *batch)
{
    return sizeof *batch + batch->step_count * sizeof *batch->steps +
           batch->word_count * sizeof *batch->words;
}

static void *consume_crates(void *data)
{
    struct conveyor *conveyor = data;
    GError *failure = NULL;

    for (struct crate *crate; (crate = g_async_queue_pop(conveyor->full))->size;) {
        for (size_t done = 0; done < crate->size && !failure;) {
            const struct reference_batch *batch = (const void *)(crate->bytes + done);

            conveyor->consume(conveyor->data, batch, &failure);
            done += size_of(batch);
        }
        crate->size = 0;
        crate->has_failed = failure != NULL;
        g_async_queue_push(conveyor->empty, crate);
    }
    return failure;
}

static void send_crate(struct conveyor *conveyor)
{
    if (!conveyor->filling->size)
        return;
    g_async_queue_push(conveyor->full, conveyor->filling);
    conveyor->filling = g_async_queue_pop(conveyor->empty);
}

bool conveyor_finish(struct conveyor *conveyor, GError **error)
{
    if (!conveyor->thread)
        return true;
    send_crate(conveyor);
    g_async_queue_push(conveyor->full, conveyor->filling);

    GError *failure = g_thread_join(g_steal_pointer(&conveyor->thread));
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static void copy_steps(GPtrArray *stretches, const struct reference_batch *batch, struct step *copy)
{
    if (stretches->len < batch->stretch_count)
        g_ptr_array_set_size(stretches, (gint)batch->stretch_count);

    struct stretch **copies = (struct stretch **)stretches->pdata;
    for (const struct step *step = batch->steps, *end = step + batch->step_count; step < end; step++) {
        struct stretch **stretch = &copies[step->stretch->index];

        if (G_UNLIKELY(!*stretch)) {
            *stretch = g_memdup2(step->stretch, sizeof **stretch);
            (*stretch)->module = NULL;
        }
        *copy++ = (struct step){*stretch, step->bias};
    }
}

bool conveyor_take(void *data, const struct reference_batch *batch, GError **error)
{
    struct conveyor *conveyor = data;
    size_t size = size_of(batch);

    if (!conveyor->thread &&
        !(conveyor->thread = g_thread_try_new("simulator", consume_crates, conveyor, error)))
        return false;
    if (conveyor->filling->size + size > conveyor->filling->room)
        send_crate(conveyor);

    struct crate *crate = conveyor->filling;
    if (crate->has_failed)
        return conveyor_finish(conveyor, error);
    if (crate->room < size) {
        crate->room = MAX(size, CRATE_BYTES);
        crate->bytes = g_realloc(crate->bytes, crate->room);
    }

    struct reference_batch *copy = (void *)(crate->bytes + crate->size);
    struct step *steps = (struct step *)(copy + 1);
    *copy = *batch;
    copy->steps = steps;
    copy->words = memcpy(steps + batch->step_count, batch->words, batch->word_count * sizeof *batch->words);
    copy_steps(conveyor->stretches, batch, steps);
    crate->size += size;
    return true;
}
