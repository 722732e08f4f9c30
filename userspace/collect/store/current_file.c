#include "collect/store/current_file.h"

#include "recording/ending.h"

enum commit_kind {
    COMMIT_AND_GO_ON,
    COMMIT_FOR_ROTATION,
    COMMIT_FINAL,
};

struct current_file current_file_start(struct output_name *output_name, const struct record_options *options,
                                       const GPtrArray *events, struct snapshot_output *output,
                                       struct store_totals *totals)
{
    return (struct current_file){
        .output_name = output_name,
        .committer.output_name = output_name,
        .rotation = {.period_ns = options->rotation_ns, .max_size = options->max_size},
        .events = events,
        .output = output,
        .totals = totals,
    };
}

static void put_events(const struct current_file *file)
{
    for (guint i = 0; i < file->events->len; i++) {
        const struct event *event = file->events->pdata[i];

        recording_put_event(file->output->writer, &(struct recording_event){i + 1, event->name, event->period,
                                                                            event_is_instructions(event)});
    }
}

static bool open_file(struct current_file *file, const struct store_round *round, struct moment start,
                      GError **error)
{
    struct snapshot_output *output = file->output;
    struct recording_info info = rotation_describe(&file->rotation, &round->info);
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(file->output_name);

    output->writer = committer_open(&file->committer, &info, error);
    if (!output->writer)
        return false;
    output->start = start;
    output->threads = output->sets = output->transfers = 0;
    put_events(file);
    return true;
}

bool current_file_open_first(struct current_file *file, const struct store_round *round, GError **error)
{
    return open_file(file, round, round->start, error);
}

bool current_file_check(struct current_file *file, GError **error)
{
    bool is_intact = committer_check(&file->committer, &file->output->writer, error);

    file->totals->written &= is_intact;
    return is_intact;
}

/*
 * Bursts can be made rarer to meet --overhead, but markers and ticks cannot. If they alone cost more, that is
 * a loss.
 */
static void estimate_overhead(struct current_file *file, bool ends_file, struct recording_info *info)
{
    const struct usage *usage = &file->totals->usage;
    double fixed = usage_fixed_overhead(usage);

    info->overhead = usage_overhead(usage, info->burst_share);
    if (!ends_file || fixed <= info->budget)
        return;
    g_autofree char *detail = g_strdup_printf(
        "markers and ticks alone cost about %.3g%%; mark fewer or longer regions, or raise --overhead",
        100 * fixed);
    loss_counts_add(file->output->loss_counts, LOSS_OVER_BUDGET, detail, 1);
}

static bool put_info_and_losses(struct current_file *file, const struct store_round *round,
                                enum commit_kind kind, GError **error)
{
    struct recording_info info = rotation_describe(&file->rotation, &round->info);
    g_autofree char *ending_without_counts =
        g_strconcat(info.ending ? info.ending : "", "; no thread reached code that could be counted", NULL);

    if (kind == COMMIT_FINAL && file->totals->armed_processes == 0)
        info.ending = ending_without_counts;
    if (kind == COMMIT_FOR_ROTATION)
        info.ending = ENDING_ROTATED;
    file->totals->usage.entries = file->output->entries;
    file->totals->usage.cpu_ns = round->cpu_ns;
    if (info.mode == MODE_SAMPLED)
        estimate_overhead(file, kind != COMMIT_AND_GO_ON, &info);
    if (!current_file_check(file, error))
        return false;
    recording_put_info(file->output->writer, &info);
    loss_counts_write(file->output->loss_counts, file->output->writer);
    return true;
}

static bool commit(struct current_file *file, const struct store_round *round, enum commit_kind kind,
                   GError **error)
{
    const struct snapshot_output *output = file->output;
    struct store_totals *totals = file->totals;
    bool is_first = !totals->written;

    if (!put_info_and_losses(file, round, kind, error))
        return false;
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(file->output_name);
    bool is_committed = kind == COMMIT_AND_GO_ON ? committer_commit(&file->committer, output->writer, error)
                                                 : committer_finish(&file->committer, output->writer,
                                                                    kind == COMMIT_FOR_ROTATION, error);

    if (!is_committed) {
        totals->written &= !file->committer.is_lost;
        return false;
    }
    totals->written = true;
    totals->traces = output->traces;
    totals->threads = output->threads;
    totals->has_losses |= output->has_losses || loss_counts_spoils_counts(output->loss_counts);
    return !is_first || output_name_keep(file->output_name, error);
}

bool current_file_commit(struct current_file *file, const struct store_round *round, bool is_final,
                         GError **error)
{
    return commit(file, round, is_final ? COMMIT_FINAL : COMMIT_AND_GO_ON, error);
}

/* Removes earlier files until the current one has room. */
static bool make_room(struct current_file *file, GError **error)
{
    const struct rotation *rotation = &file->rotation;
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(file->output_name);
    uint64_t needed = MIN(rotation_room_needed(rotation), rotation->max_size);

    return !rotation->period_ns || !rotation->max_size ||
           output_name_prune(file->output_name, rotation->max_size - needed, error);
}

bool current_file_check_size(struct current_file *file, unsigned module_count, GError **error)
{
    rotation_note_size(&file->rotation, committer_size(&file->committer, file->output->writer),
                       module_count != file->modules_when_measured);
    file->modules_when_measured = module_count;
    file->totals->is_full |= rotation_is_full(&file->rotation);
    return file->totals->is_full || make_room(file, error);
}

bool current_file_rotate(struct current_file *file, const struct store_round *round, GError **error)
{
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(file->output_name);
    int64_t started_us = rotation_describe(&file->rotation, &round->info).started_us;

    if (!commit(file, round, COMMIT_FOR_ROTATION, error) ||
        !output_name_rotate(file->output_name, started_us, error))
        return false;
    g_autoptr(RecordingWriter) earlier = g_steal_pointer(&file->output->writer);

    rotation_advance(&file->rotation, &round->info);
    if (!open_file(file, round, round->end, error))
        return false;
    /* Baselines and digests are kept by the modules' numbers, so those must not change. */
    recording_number_modules_as(file->output->writer, earlier);
    loss_counts_begin_file(file->output->loss_counts);
    file->totals->rotations++;
    return make_room(file, error);
}
