#include "collect/store.h"

#include "collect/regions.h"
#include "collect/resolver.h"
#include "collect/rotation.h"
#include "collect/stored_modules.h"

/* Threads leave the twin at their next check. Counters that stay the same over a pause are taken as still. */
#define SETTLE_PAUSE_MS 20
#define SETTLE_LIMIT (500 * NS_PER_MS)

struct store {
    struct destination *destination;
    char *const *wanted_regions;
    const GPtrArray *events;
    struct tracer *tracer;
    struct drain *drain;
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
    struct stored_modules modules;
    unsigned modules_measured; /* how many had been stored when the file was last measured */
    struct rotation rotation;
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

static bool open_file(struct store *store, const struct round *round, GError **error)
{
    struct recording_info info = rotation_describe(&store->rotation, &round->info);
    const char *path = destination_create(store->destination, error);

    store->ledger.writer = path ? recording_writer_open(path, &info, error) : NULL;
    if (store->ledger.writer)
        put_events(store);
    return store->ledger.writer != NULL;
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
    store->ledger.start = round->start;
    return open_file(store, round, error);
}

static void store_modules(struct store *store, const struct round *round)
{
    stored_modules_add(&store->modules, round->files);
    stored_modules_need_all(&store->modules, round->files, round->sightings);
    stored_modules_need_all(&store->modules, round->files, round->departures);
    store->progress.usage.has_twins = store->modules.has_twins;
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
            g_hash_table_insert(store->histories, GUINT_TO_POINTER(process->id),
                                history_new(store->rotation.period_ns != 0));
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
            stored_modules_need(&store->modules, round->files, count->key.table);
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
        bool hauls = store->drain && processes == round->sightings;
        g_auto(Haul) haul =
            hauls ? drain_haul(store->drain, process->id, round->files->len) : (struct haul){0};

        if (counts)
            resolve(store, round, process, processes == round->sightings, counts);
        snapshot_take(&store->ledger, history_of(store, process), process, counts);
        if (hauls)
            haul_store(&haul, &store->ledger, history_of(store, process));
    }
}

/* The drain must let go of each arena, even if nothing can be written. */
static void take_last_hauls(struct store *store, const GArray *departures, bool stores)
{
    for (guint i = 0; store->drain && i < departures->len; i++) {
        const struct sighting *process = &g_array_index(departures, struct sighting, i);
        g_auto(Haul) haul = drain_last_haul(store->drain, process->id);

        if (stores)
            haul_store(&haul, &store->ledger, history_of(store, process));
    }
}

static void cut_pieces(struct store *store, const struct round *round)
{
    bool is_tick = cadence_is_tick(&store->cadence);
    bool has_rings = false;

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
                  round->info.duration_ns - store->rotation.start_ns);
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

static void note_trouble(struct store *store, const struct history *history)
{
    if (history_trouble(history))
        tally_add(store->ledger.tally, LOSS_UNREADABLE_PROCESS, history_trouble(history), 1);
}

static void sum_up(struct store *store, const GArray *departures)
{
    for (guint i = 0; i < departures->len; i++) {
        const struct history *history = history_of(store, &g_array_index(departures, struct sighting, i));

        store->progress.armed_processes += history_was_armed(history);
        note_trouble(store, history);
    }
}

static void estimate_overhead(struct store *store, bool ends_file, struct recording_info *info)
{
    const struct usage *usage = &store->progress.usage;
    double fixed = usage_fixed_overhead(usage);

    info->overhead = usage_overhead(usage, info->burst_share);
    if (!ends_file || fixed <= info->budget)
        return;
    g_autofree char *detail = g_strdup_printf(
        "markers and ticks alone cost about %.3g%%; mark fewer or longer regions, or raise --overhead",
        100 * fixed);
    tally_add(store->ledger.tally, LOSS_OVER_BUDGET, detail, 1);
}

static bool commit(struct store *store, const struct round *round, bool rotates, GError **error)
{
    struct recording_writer *writer = store->ledger.writer;
    struct recording_info info = rotation_describe(&store->rotation, &round->info);
    bool ends_file = rotates || round->kind == ROUND_LAST;
    bool first = !store->progress.written;
    g_autofree char *ending =
        g_strconcat(info.ending ? info.ending : "", "; no thread reached code that could be counted", NULL);

    if (round->kind == ROUND_LAST && store->progress.armed_processes == 0)
        info.ending = ending;
    if (rotates)
        info.ending = "it goes on in the next file";
    store->progress.usage.entries = store->ledger.entries;
    store->progress.usage.cpu_ns = round->cpu_ns;
    if (info.mode == MODE_SAMPLED)
        estimate_overhead(store, ends_file, &info);
    recording_put_info(writer, &info);
    tally_write(store->ledger.tally, writer);
    if (!(ends_file ? recording_finish(writer, error) : recording_commit(writer, error)))
        return false;
    store->progress.written = true;
    store->progress.traces = store->ledger.traces;
    store->progress.threads = store->ledger.threads;
    store->progress.has_losses |= store->ledger.has_losses || tally_spoils_counts(store->ledger.tally);
    return !first || destination_keep(store->destination, error);
}

/* Drops earlier files until the current one has room. */
static bool make_room(struct store *store, GError **error)
{
    const struct rotation *rotation = &store->rotation;
    uint64_t needed = MIN(rotation_room_needed(rotation), rotation->max_size);

    return !rotation->period_ns || !rotation->max_size ||
           destination_prune(store->destination, rotation->max_size - needed, error);
}

/* The one place where the cap is checked. Whatever a round has committed counts towards it. */
static bool check_size(struct store *store, GError **error)
{
    rotation_note_size(&store->rotation, destination_size(store->destination),
                       store->modules.count != store->modules_measured);
    store->modules_measured = store->modules.count;
    store->progress.is_full |= rotation_is_full(&store->rotation);
    return store->progress.is_full || make_room(store, error);
}

static void restart_history(void *process G_GNUC_UNUSED, void *history, void *data G_GNUC_UNUSED)
{
    history_restart(history);
}

/* The snapshots of this round are both the end of one file and the start of the next. */
static bool rotate(struct store *store, const struct round *round, GError **error)
{
    struct ledger *ledger = &store->ledger;
    int64_t started_us = rotation_describe(&store->rotation, &round->info).started_us;

    for (guint i = 0; i < round->sightings->len; i++) {
        const struct sighting *process = &g_array_index(round->sightings, struct sighting, i);

        note_trouble(store, history_of(store, process));
        history_note_cut(history_of(store, process), ledger, process->id);
    }
    if (!commit(store, round, true, error) || !destination_rotate(store->destination, started_us, error))
        return false;
    g_autoptr(RecordingWriter) earlier = g_steal_pointer(&ledger->writer);

    rotation_advance(&store->rotation, &round->info);
    if (!open_file(store, round, error))
        return false;
    recording_number_modules_as(ledger->writer, earlier);
    ledger->start = round->end;
    ledger->threads = ledger->sets = ledger->transfers = 0;
    g_hash_table_foreach(store->histories, restart_history, NULL);
    stored_modules_leave_behind(&store->modules);
    tally_restart(ledger->tally);
    store->progress.rotations++;
    return make_room(store, error);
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
        return commit(store, round, false, error);
    store_modules(store, round);
    if (store->cadence.interval)
        cut_pieces(store, round);
    if (round->kind == ROUND_CUTTING)
        return true;
    take_snapshots(store, round, round->sightings, counts);
    take_snapshots(store, round, round->departures, counts);
    settle(store, round->departures);
    take_last_hauls(store, round->departures, true);
    sum_up(store, round->departures);
    /* Counts without a module's notes mean nothing, and must not take the place of the last recording. */
    if (store->modules.count == 0)
        return round->kind != ROUND_LAST ||
               fail(error, store->modules.first_unreadable->code, "nothing was recorded: %s",
                    store->modules.first_unreadable->message);
    if (round->kind == ROUND_USUAL && rotation_is_due(&store->rotation, &round->info))
        return rotate(store, round, error);
    return commit(store, round, false, error) && check_size(store, error);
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
    take_last_hauls(store, ((const struct round *)round)->departures, false);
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
