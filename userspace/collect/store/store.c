#include "collect/store/store.h"

#include "collect/modules/region_names.h"
#include "collect/snapshot/resolver.h"
#include "collect/store/store_parts.h"

#include <fcntl.h>

static void release_departures(struct store *store, GArray *departures)
{
    store_take_last_batches(store, departures, false);
    for (guint i = 0; i < departures->len; i++) {
        struct process_state *process = &g_array_index(departures, struct process_state, i);

        process_state_release(process);
        g_hash_table_remove(store->histories, GUINT_TO_POINTER(process->id));
    }
    g_array_set_size(departures, 0);
}

static void round_free(struct store_round *round)
{
    for (guint i = 0; i < round->active->len; i++)
        g_ptr_array_unref(g_array_index(round->active, struct process_state, i).files);
    g_ptr_array_unref(round->files);
    g_array_unref(round->active);
    g_array_unref(round->retired);
    g_free(round);
}

/* A round that must finish is repeated for those that wait. The others are committed by then. */
static void run_round(void *work, void *data)
{
    struct store_round *round = work;
    struct store *store = data;
    GError *error = NULL;

    do {
        if (round->kind >= ROUND_USUAL) {
            g_array_prepend_vals(round->retired, store->waiting->data, store->waiting->len);
            g_array_set_size(store->waiting, 0);
        }
        if (!store->failure && !error)
            store_write_round(store, round, &error);
        release_departures(store, round->retired);
    } while (round->kind >= ROUND_FLUSHING && store->waiting->len);
    if (round->kind == ROUND_LAST && store->finished_file)
        *store->finished_file = fcntl(output_file_descriptor(store->output_file), F_DUPFD_CLOEXEC, 0);
    round_free(round);
    store->progress.waiting = store->waiting->len;

    g_mutex_lock(&store->lock);
    store->failure = error ? error : store->failure;
    store->totals = store->progress;
    store->busy = false;
    g_cond_signal(&store->idle);
    g_mutex_unlock(&store->lock);
}

struct store *store_new(struct output_file *output_file, const struct control_request *request,
                        const struct record_options *options, const GPtrArray *events, struct ebpf *ebpf,
                        struct trace_queue *trace_queue, struct loss_counts *loss_counts,
                        struct cut_rate cut_rate)
{
    struct store *store = g_new(struct store, 1);

    *store = (struct store){
        .output_file = output_file,
        .live.output_file = output_file,
        .finished_file = options->finished_file,
        .wanted_regions = options->regions,
        .rotation = {.period_ns = options->rotation_ns, .max_size = options->max_size},
        .events = events,
        .ebpf = ebpf,
        .trace_queue = trace_queue,
        .cut_rate = cut_rate,
        .totals.cutting_spacing_ns = cut_rate.spacing_ns,
        .progress.cutting_spacing_ns = cut_rate.spacing_ns,
        .ledger = {.loss_counts = loss_counts,
                   .resolver = resolver_new(ebpf != NULL, loss_counts),
                   .request = request,
                   .without_clock = g_hash_table_new(NULL, NULL),
                   .modules = g_array_new(FALSE, FALSE, sizeof(uint32_t))},
        .region_names = region_names_new(),
        .files_named = g_hash_table_new(NULL, NULL),
        .waiting = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .histories = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)history_free),
        .early_counts = g_array_new(FALSE, FALSE, sizeof(struct ebpf_count)),
    };
    store->modules = stored_modules_start(&store->ledger, ebpf != NULL);
    g_mutex_init(&store->lock);
    g_cond_init(&store->idle);
    store->thread = g_thread_pool_new(run_round, store, 1, FALSE, NULL);
    return store;
}

void store_free(struct store *store)
{
    g_thread_pool_free(store->thread, FALSE, TRUE);
    release_departures(store, store->waiting);
    g_array_unref(store->waiting);
    g_hash_table_unref(store->files_named);
    recording_writer_free(store->ledger.writer);
    resolver_free(store->ledger.resolver);
    g_array_unref(store->ledger.modules);
    g_hash_table_unref(store->ledger.without_clock);
    g_hash_table_unref(store->region_names);
    g_hash_table_unref(store->histories);
    g_array_unref(store->early_counts);
    g_clear_error(&store->failure);
    stored_modules_clear(&store->modules);
    g_cond_clear(&store->idle);
    g_mutex_clear(&store->lock);
    g_free(store);
}

void store_wait(struct store *store)
{
    g_mutex_lock(&store->lock);
    while (store->busy)
        g_cond_wait(&store->idle, &store->lock);
    g_mutex_unlock(&store->lock);
}

void store_submit(struct store *store, const struct store_round *round)
{
    store_wait(store);
    store->busy = true;
    g_thread_pool_push(store->thread, g_memdup2(round, sizeof(*round)), NULL);
}

bool store_is_busy(struct store *store)
{
    g_mutex_lock(&store->lock);
    bool busy = store->busy;
    g_mutex_unlock(&store->lock);
    return busy;
}

unsigned store_count_waiting(struct store *store)
{
    struct store_totals totals;

    store_check(store, &totals, NULL);
    return totals.waiting;
}

bool store_check(struct store *store, struct store_totals *totals, GError **error)
{
    g_mutex_lock(&store->lock);
    bool failed = store->failure != NULL;
    if (failed)
        g_propagate_error(error, g_error_copy(store->failure));
    *totals = store->totals;
    g_mutex_unlock(&store->lock);
    return !failed;
}

bool store_check_regions(struct store *store, GError **error)
{
    return region_names_check(store->region_names, store->wanted_regions, error);
}
