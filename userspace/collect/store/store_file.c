/* The file that the store writes: its start, its commits, its size and its rotation. */
#include "collect/modules/region_names.h"
#include "collect/store/store_parts.h"
#include "recording/ending.h"

/* Without a file, departures are dropped. So a round that has some waits to learn whether there will be one.
 */
static void learn_region_names(struct store *store, const struct store_round *round)
{
    bool must_know = round->kind == ROUND_LAST || (!store->ledger.writer && round->retired->len);

    for (guint i = 0; i < round->files->len; i++) {
        void *file = round->files->pdata[i];

        if (!g_hash_table_contains(store->files_named, file) &&
            region_names_add(store->region_names, file,
                             must_know ? MODULE_WAIT_FOR_GOOD : store_patience(round)))
            g_hash_table_add(store->files_named, file);
    }
}

static void put_events(struct store *store)
{
    for (guint i = 0; i < store->events->len; i++) {
        const struct event *event = store->events->pdata[i];

        recording_put_event(store->ledger.writer, &(struct recording_event){i + 1, event->name, event->period,
                                                                            event_is_instructions(event)});
    }
}

static bool open_file(struct store *store, const struct store_round *round, GError **error)
{
    struct recording_info info = rotation_describe(&store->rotation, &round->info);
    G_GNUC_UNUSED g_auto(FileRights) rights = output_file_take_rights(store->output_file);

    store->ledger.writer = live_file_open(&store->live, &info, error);
    if (store->ledger.writer)
        put_events(store);
    return store->ledger.writer != NULL;
}

static bool check_file(struct store *store, GError **error)
{
    bool is_well = live_file_check(&store->live, &store->ledger.writer, error);

    store->progress.written &= is_well;
    return is_well;
}

/* A round with no process or no module does not bring the recording into being. */
bool store_open_when_needed(struct store *store, const struct store_round *round, GError **error)
{
    if (!check_file(store, error))
        return false;
    if (store->wanted_regions)
        learn_region_names(store, round);
    if (store->ledger.writer || round->active->len + round->retired->len == 0 || round->files->len == 0 ||
        (store->wanted_regions && !region_names_hold_any(store->region_names, store->wanted_regions)))
        return true;
    store->ledger.start = round->start;
    return open_file(store, round, error);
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
    loss_counts_add(store->ledger.loss_counts, LOSS_OVER_BUDGET, detail, 1);
}

bool store_commit(struct store *store, const struct store_round *round, bool rotates, GError **error)
{
    struct recording_writer *writer = store->ledger.writer;
    struct recording_info info = rotation_describe(&store->rotation, &round->info);
    bool is_last = round->kind == ROUND_LAST && !store->waiting->len;
    bool ends_file = rotates || is_last;
    bool first = !store->progress.written;
    g_autofree char *ending =
        g_strconcat(info.ending ? info.ending : "", "; no thread reached code that could be counted", NULL);

    if (is_last && store->progress.armed_processes == 0)
        info.ending = ending;
    if (rotates)
        info.ending = ENDING_ROTATED;
    store->progress.usage.entries = store->ledger.entries;
    store->progress.usage.cpu_ns = round->cpu_ns;
    if (info.mode == MODE_SAMPLED)
        estimate_overhead(store, ends_file, &info);
    if (!check_file(store, error))
        return false;
    recording_put_info(writer, &info);
    loss_counts_write(store->ledger.loss_counts, writer);

    G_GNUC_UNUSED g_auto(FileRights) rights = output_file_take_rights(store->output_file);
    if (!(ends_file ? live_file_finish(&store->live, writer, rotates, error)
                    : live_file_commit(&store->live, writer, error))) {
        store->progress.written &= !store->live.is_lost;
        return false;
    }
    store->progress.written = true;
    store->progress.traces = store->ledger.traces;
    store->progress.threads = store->ledger.threads;
    store->progress.has_losses |=
        store->ledger.has_losses || loss_counts_spoils_counts(store->ledger.loss_counts);
    return !first || output_file_keep(store->output_file, error);
}

/* Drops earlier files until the current one has room. */
static bool make_room(struct store *store, GError **error)
{
    const struct rotation *rotation = &store->rotation;
    G_GNUC_UNUSED g_auto(FileRights) rights = output_file_take_rights(store->output_file);
    uint64_t needed = MIN(rotation_room_needed(rotation), rotation->max_size);

    return !rotation->period_ns || !rotation->max_size ||
           output_file_prune(store->output_file, rotation->max_size - needed, error);
}

/* The one place where the cap is checked. Whatever a round has committed counts towards it. */
bool store_check_size(struct store *store, GError **error)
{
    rotation_note_size(&store->rotation, live_file_size(&store->live, store->ledger.writer),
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
bool store_rotate(struct store *store, const struct store_round *round, GError **error)
{
    struct ledger *ledger = &store->ledger;
    G_GNUC_UNUSED g_auto(FileRights) rights = output_file_take_rights(store->output_file);
    int64_t started_us = rotation_describe(&store->rotation, &round->info).started_us;

    if (!store_commit(store, round, true, error) ||
        !output_file_rotate(store->output_file, started_us, error))
        return false;
    g_autoptr(RecordingWriter) earlier = g_steal_pointer(&ledger->writer);

    rotation_advance(&store->rotation, &round->info);
    if (!open_file(store, round, error))
        return false;
    recording_number_modules_as(ledger->writer, earlier);
    ledger->start = round->end;
    ledger->threads = ledger->sets = ledger->transfers = 0;
    g_hash_table_foreach(store->histories, restart_history, NULL);
    stored_modules_leave_behind(&store->modules, round->files);
    loss_counts_restart(ledger->loss_counts);
    store->progress.rotations++;
    return make_room(store, error);
}
