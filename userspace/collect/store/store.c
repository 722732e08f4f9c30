#include "collect/store/store.h"

#include "collect/store/round_writer.h"
#include "collect/system/locked.h"

struct store {
    struct round_writer *writer; /* while `is_busy`, only the store's thread may use it */
    GThreadPool *thread;

    GMutex lock; /* guards all below */
    GCond idle;
    bool is_busy;
    struct store_totals totals;
    GError *failure;
};

static void round_free(struct store_round *round)
{
    for (guint i = 0; i < round->active->len; i++)
        g_ptr_array_unref(g_array_index(round->active, struct process_state, i).files);
    g_ptr_array_unref(round->files);
    g_array_unref(round->active);
    g_array_unref(round->retired);
    g_free(round);
}

static void run_round(void *round, void *data)
{
    struct store *store = data;
    GError *error = NULL;

    round_writer_run(store->writer, round, &error);
    round_free(round);

    LOCKED(&store->lock);
    if (error)
        store->failure = error;
    store->totals = round_writer_totals(store->writer);
    store->is_busy = false;
    g_cond_signal(&store->idle);
}

struct store *store_new(struct output_name *output_name, const struct control_request *request,
                        const struct record_options *options, const GPtrArray *events, struct ebpf *ebpf,
                        struct trace_queue *trace_queue, struct loss_counts *loss_counts,
                        struct piece_rate piece_rate)
{
    struct store *store = g_new0(struct store, 1);

    store->writer =
        round_writer_new(output_name, request, options, events, ebpf, trace_queue, loss_counts, piece_rate);
    store->totals = round_writer_totals(store->writer);
    g_mutex_init(&store->lock);
    g_cond_init(&store->idle);
    store->thread = g_thread_pool_new(run_round, store, 1, FALSE, NULL);
    return store;
}

void store_free(struct store *store)
{
    g_thread_pool_free(store->thread, FALSE, TRUE);
    round_writer_free(store->writer);
    g_clear_error(&store->failure);
    g_cond_clear(&store->idle);
    g_mutex_clear(&store->lock);
    g_free(store);
}

void store_wait(struct store *store)
{
    LOCKED(&store->lock);
    while (store->is_busy)
        g_cond_wait(&store->idle, &store->lock);
}

void store_submit(struct store *store, const struct store_round *round)
{
    store_wait(store);
    LOCKED(&store->lock);
    store->is_busy = true;
    g_thread_pool_push(store->thread, g_memdup2(round, sizeof(*round)), NULL);
}

bool store_is_busy(struct store *store)
{
    LOCKED(&store->lock);
    return store->is_busy;
}

unsigned store_count_waiting(struct store *store)
{
    LOCKED(&store->lock);
    return store->totals.waiting;
}

bool store_check(struct store *store, struct store_totals *totals, GError **error)
{
    LOCKED(&store->lock);
    if (store->failure)
        g_propagate_error(error, g_error_copy(store->failure));
    *totals = store->totals;
    return !store->failure;
}

bool store_check_regions(struct store *store, GError **error)
{
    return round_writer_check_regions(store->writer, error);
}
