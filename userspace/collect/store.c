#include "collect/store.h"

#include "collect/module_file.h"
#include "collect/regions.h"
#include "collect/resolver.h"

/* Threads leave the twin at their next check. Counters that stay the same over a pause are taken as still. */
#define SETTLE_PAUSE_MS 20
#define SETTLE_LIMIT (500 * NS_PER_MS)

struct store {
    struct destination *destination;
    char *const *wanted_regions;
    const GPtrArray *events;
    struct tracer *tracer;
    GThreadPool *thread;

    GMutex lock; /* guards `busy`, `totals` and `failure` */
    GCond idle;
    bool busy;
    struct store_totals totals;
    GError *failure;

    struct ledger ledger;
    struct store_totals progress;
    struct cadence cadence;
    GHashTable *region_names;
    unsigned files_named;
    bool has_module;
    GError *first_unreadable;
    GHashTable *histories; /* by process */
    GArray *early_counts;  /* about processes or modules that no round has brought yet */
};

static void learn_region_names(struct store *store, const GPtrArray *files)
{
    for (; store->files_named < files->len; store->files_named++)
        region_names_add(store->region_names, files->pdata[store->files_named]);
}

static void put_events(struct store *store)
{
    for (guint i = 0; i < store->events->len; i++) {
        const struct event *event = store->events->pdata[i];

        recording_put_event(store->ledger.writer, &(struct recording_event){i + 1, event->name, event->period,
                                                                            event_is_instructions(event)});
    }
}

/* A round with no process or no module does not bring the recording into being. */
static bool open_when_needed(struct store *store, const struct round *round, GError **error)
{
    if (store->wanted_regions)
        learn_region_names(store, round->files);
    if (store->ledger.writer || round->sightings->len + round->departures->len == 0 ||
        round->files->len == 0 ||
        (store->wanted_regions && !region_names_hold_any(store->region_names, store->wanted_regions)))
        return true;
    const char *path = destination_create(store->destination, error);
    store->ledger.writer = path ? recording_writer_open(path, &round->info, error) : NULL;
    if (store->ledger.writer)
        put_events(store);
    return store->ledger.writer != NULL;
}

static bool has_twin_without_clock(const struct notes *notes)
{
    for (uint32_t i = 0; i < notes->function_count; i++) {
        if (notes->functions[i].refusal == NOTE_COUNTED && !notes->functions[i].has_clock)
            return true;
    }
    return false;
}

static uint32_t store_module(struct store *store, const struct module_file *file)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Image) image = module_file_open(file, &error);
    const char *build_id = image ? image_build_id(image, &error) : NULL;

    if (build_id && image_notes(image, &error)) {
        uint32_t number = recording_add_module(store->ledger.writer, build_id, image_label(image));

        if (has_twin_without_clock(image_notes(image, NULL)))
            g_hash_table_add(store->ledger.without_clock, GUINT_TO_POINTER(number));
        if (recording_store_module(store->ledger.writer, number, image, file->debug_fd, &error) &&
            module_file_is_unchanged(file, &error))
            return number;
    }
    tally_add(store->ledger.tally, LOSS_UNREADABLE_MODULE, error->message, 1);
    if (!store->first_unreadable)
        store->first_unreadable = g_steal_pointer(&error);
    return 0;
}

static void store_modules(struct store *store, const GPtrArray *files)
{
    for (GArray *numbers = store->ledger.modules; numbers->len < files->len;) {
        const struct module_file *file = files->pdata[numbers->len];
        uint32_t number = store_module(store, file);

        store->progress.usage.has_twins |= file->has_twins;
        g_array_append_val(numbers, number);
        store->has_module |= number != 0;
    }
}

/* Returns a GArray of struct trace_count for each process. */
static GHashTable *drain_counts(struct store *store, const struct round *round)
{
    GHashTable *by_process = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GArray) counts = store->early_counts;

    store->early_counts = g_array_new(FALSE, FALSE, sizeof(struct trace_count));
    if (store->tracer)
        tracer_drain(store->tracer, counts);
    for (guint i = 0; i < counts->len; i++) {
        const struct trace_count *count = &g_array_index(counts, struct trace_count, i);
        void *process = GUINT_TO_POINTER(count->key.process);
        GArray *destination = g_hash_table_lookup(by_process, process);

        if (count->key.process > store->progress.processes || count->key.table > round->files->len) {
            destination = store->early_counts;
        } else if (!destination) {
            destination = g_array_new(FALSE, FALSE, sizeof(*count));
            g_hash_table_insert(by_process, process, destination);
        }
        g_array_append_vals(destination, count, 1);
    }
    return by_process;
}

static struct history *history_of(const struct store *store, const struct sighting *process)
{
    return g_hash_table_lookup(store->histories, GUINT_TO_POINTER(process->id));
}

static void greet(struct store *store, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct sighting *process = &g_array_index(processes, struct sighting, i);

        if (!history_of(store, process))
            g_hash_table_insert(store->histories, GUINT_TO_POINTER(process->id), history_new());
        store->progress.processes = MAX(store->progress.processes, process->id);
    }
}

static void add_usage(struct store *store, const struct trace_count *count)
{
    const struct event *event = count->key.event ? store->events->pdata[count->key.event - 1] : NULL;
    struct usage *usage = &store->progress.usage;

    if (count->key.kind == TRACE_ENTRY)
        usage->probes += count->count;
    else if (count->key.kind < TRACE_ENTRY)
        *(event && event->period == 1 ? &usage->occurrences : &usage->interrupts) += count->count;
}

/* A tick may be in code that was mapped so lately that this round lacks it. Such a one waits for the next. */
static void resolve(struct store *store, const struct round *round, const struct sighting *process,
                    bool may_wait, GArray *counts)
{
    for (guint i = counts->len; i-- > 0;) {
        struct trace_count *count = &g_array_index(counts, struct trace_count, i);

        if (resolver_resolve(store->ledger.resolver, round->files->len, process->code, count) || !may_wait ||
            count->has_waited) {
            add_usage(store, count);
            continue;
        }
        count->has_waited = true;
        g_array_append_vals(store->early_counts, count, 1);
        g_array_remove_index_fast(counts, i);
    }
}

static void take_snapshots(struct store *store, const struct round *round, const GArray *processes,
                           GHashTable *all_counts)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct sighting *process = &g_array_index(processes, struct sighting, i);
        GArray *counts = g_hash_table_lookup(all_counts, GUINT_TO_POINTER(process->id));

        if (counts)
            resolve(store, round, process, processes == round->sightings, counts);
        snapshot_take(&store->ledger, history_of(store, process), process, counts);
    }
}

static void cut_pieces(struct store *store, const struct round *round)
{
    bool is_tick = cadence_is_tick(&store->cadence);
    bool has_rings = false;

    store->ledger.start_cycles = round->start_cycles;
    for (guint i = 0; i < round->departures->len; i++) {
        const struct sighting *process = &g_array_index(round->departures, struct sighting, i);

        snapshot_cut(&store->ledger, history_of(store, process), process, is_tick, true);
    }
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (guint i = 0; i < round->sightings->len; i++) {
        const struct sighting *process = &g_array_index(round->sightings, struct sighting, i);

        has_rings |= snapshot_cut(&store->ledger, history_of(store, process), process, is_tick, false);
    }
    cadence_adapt(&store->cadence, is_tick, has_rings, clock_ns(CLOCK_THREAD_CPUTIME_ID) - before,
                  round->info.duration_ns);
    store->progress.cutting_spacing_ns = store->cadence.spacing_ns;
}

static void settle(struct store *store, const GArray *processes)
{
    g_autoptr(GPtrArray) restless = g_ptr_array_new();
    uint64_t deadline = now_ns() + SETTLE_LIMIT;

    for (guint i = 0; i < processes->len; i++) {
        struct sighting *process = &g_array_index(processes, struct sighting, i);

        if (process->still_running && process->arena >= 0)
            g_ptr_array_add(restless, process);
    }
    while (restless->len && now_ns() < deadline) {
        sleep_ms(SETTLE_PAUSE_MS);
        for (guint i = restless->len; i-- > 0;) {
            const struct sighting *process = restless->pdata[i];

            if (!snapshot_take(&store->ledger, history_of(store, process), process, NULL))
                g_ptr_array_remove_index_fast(restless, i);
        }
    }
    tally_add(store->ledger.tally, LOSS_UNSETTLED, NULL, restless->len);
}

static void sum_up(struct store *store, const GArray *departures)
{
    for (guint i = 0; i < departures->len; i++) {
        const struct history *history = history_of(store, &g_array_index(departures, struct sighting, i));

        store->progress.armed_processes += history_was_armed(history);
        if (history_trouble(history))
            tally_add(store->ledger.tally, LOSS_UNREADABLE_PROCESS, history_trouble(history), 1);
    }
}

static void estimate_overhead(struct store *store, const struct round *round, struct recording_info *info)
{
    const struct usage *usage = &store->progress.usage;
    double fixed = usage_fixed_overhead(usage);

    info->overhead = usage_overhead(usage, info->burst_share);
    if (round->kind != ROUND_LAST || fixed <= info->budget)
        return;
    g_autofree char *detail = g_strdup_printf(
        "markers and ticks alone cost about %.3g%%; mark fewer or longer regions, or raise --overhead",
        100 * fixed);
    tally_add(store->ledger.tally, LOSS_OVER_BUDGET, detail, 1);
}

static bool commit(struct store *store, const struct round *round, GError **error)
{
    struct recording_writer *writer = store->ledger.writer;
    struct recording_info info = round->info;
    bool first = !store->progress.written;
    g_autofree char *ending =
        g_strconcat(info.ending ? info.ending : "", "; no thread reached code that could be counted", NULL);

    if (round->kind == ROUND_LAST && store->progress.armed_processes == 0)
        info.ending = ending;
    store->progress.usage.entries = store->ledger.entries;
    store->progress.usage.cpu_ns = round->cpu_ns;
    if (info.mode == MODE_SAMPLED)
        estimate_overhead(store, round, &info);
    recording_put_info(writer, &info);
    tally_write(store->ledger.tally, writer);
    if (!(round->kind == ROUND_LAST ? recording_finish(writer, error) : recording_commit(writer, error)))
        return false;
    store->progress.written = true;
    store->progress.threads = store->ledger.threads;
    store->progress.has_losses = store->ledger.has_losses || tally_spoils_counts(store->ledger.tally);
    return !first || destination_keep(store->destination, error);
}

static bool write_round(struct store *store, const struct round *round, GError **error)
{
    greet(store, round->sightings);
    greet(store, round->departures);
    /* Before the snapshots, which then know every set that the counts name. */
    g_autoptr(GHashTable) counts = round->kind < ROUND_USUAL ? NULL : drain_counts(store, round);

    if (!open_when_needed(store, round, error))
        return false;
    if (!store->ledger.writer)
        return true;
    if (round->kind == ROUND_OPENING)
        return commit(store, round, error);
    store_modules(store, round->files);
    if (store->cadence.interval)
        cut_pieces(store, round);
    if (round->kind == ROUND_CUTTING)
        return true;
    take_snapshots(store, round, round->sightings, counts);
    take_snapshots(store, round, round->departures, counts);
    settle(store, round->departures);
    sum_up(store, round->departures);
    /* Counts without a module's notes mean nothing, and must not take the place of the last recording. */
    if (!store->has_module)
        return round->kind != ROUND_LAST ||
               fail(error, store->first_unreadable->code, "nothing was recorded: %s",
                    store->first_unreadable->message);
    return commit(store, round, error);
}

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
        write_round(store, round, &error);
    release(store, round);

    g_mutex_lock(&store->lock);
    store->failure = error ? error : store->failure;
    store->totals = store->progress;
    store->busy = false;
    g_cond_signal(&store->idle);
    g_mutex_unlock(&store->lock);
}

struct store *store_new(struct destination *destination, const struct control_request *request,
                        char *const *wanted_regions, const GPtrArray *events, struct tracer *tracer,
                        struct tally *tally, struct cadence cadence)
{
    struct store *store = g_new(struct store, 1);

    *store = (struct store){
        .destination = destination,
        .wanted_regions = wanted_regions,
        .events = events,
        .tracer = tracer,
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
    g_clear_error(&store->first_unreadable);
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
