#include "collect/store.h"

#include "collect/regions.h"
#include "collect/resolver.h"
#include "collect/store_parts.h"

void store_release_departure(struct sighting *process)
{
    code_map_free(process->code);
    sighting_release(process);
}

static void release(struct store *store, struct round *round)
{
    for (guint i = 0; i < round->sightings->len; i++)
        g_ptr_array_unref(g_array_index(round->sightings, struct sighting, i).files);
    for (guint i = 0; i < round->departures->len; i++) {
        struct sighting *process = &g_array_index(round->departures, struct sighting, i);

        store_release_departure(process);
        g_hash_table_remove(store->histories, GUINT_TO_POINTER(process->id));
    }
    g_ptr_array_unref(round->files);
    g_array_unref(round->sightings);
    g_array_unref(round->departures);
    g_free(round);
}

static void run_round(void *round, void *data)
{
    struct store *store = data;
    GError *error = NULL;

    if (!store->failure)
        store_write_round(store, round, &error);
    store_take_last_hauls(store, ((const struct round *)round)->departures, false);
    release(store, round);

    g_mutex_lock(&store->lock);
    store->failure = error ? error : store->failure;
    store->totals = store->progress;
    store->busy = false;
    g_cond_signal(&store->idle);
    g_mutex_unlock(&store->lock);
}

struct store *store_new(struct destination *destination, const struct control_request *request,
                        const struct record_options *options, const GPtrArray *events, struct tracer *tracer,
                        struct drain *drain, struct tally *tally, struct cadence cadence)
{
    struct store *store = g_new(struct store, 1);

    *store = (struct store){
        .destination = destination,
        .wanted_regions = options->regions,
        .rotation = {.period_ns = options->rotation_ns, .max_size = options->max_size},
        .events = events,
        .tracer = tracer,
        .drain = drain,
        .cadence = cadence,
        .totals.cutting_spacing_ns = cadence.spacing_ns,
        .progress.cutting_spacing_ns = cadence.spacing_ns,
        .ledger = {.tally = tally,
                   .resolver = resolver_new(tracer != NULL),
                   .request = request,
                   .without_clock = g_hash_table_new(NULL, NULL),
                   .modules = g_array_new(FALSE, FALSE, sizeof(uint32_t))},
        .region_names = region_names_new(),
        .histories = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)history_free),
        .early_counts = g_array_new(FALSE, FALSE, sizeof(struct trace_count)),
    };
    store->modules = stored_modules_start(&store->ledger);
    g_mutex_init(&store->lock);
    g_cond_init(&store->idle);
    store->thread = g_thread_pool_new(run_round, store, 1, FALSE, NULL);
    return store;
}

void store_free(struct store *store)
{
    g_thread_pool_free(store->thread, FALSE, TRUE);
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

void store_submit(struct store *store, const struct round *round)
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
