#include "collect/store/round_writer.h"

#include "collect/modules/region_names.h"
#include "collect/snapshot/address_resolver.h"
#include "collect/store/current_file.h"
#include "collect/store/pending_counts.h"
#include "collect/store/stored_modules.h"
#include "collect/store/stored_processes.h"

#include <fcntl.h>

/* Between the repeats of a flushing round that is only waiting for a module. */
#define MODULE_PAUSE_MS 50

struct round_writer {
    struct snapshot_output output;
    struct store_totals totals;
    struct current_file file;
    struct stored_modules modules;
    struct stored_processes *processes;
    struct pending_counts *counts;
    struct trace_queue *trace_queue; /* NULL without --trace */
    struct piece_rate piece_rate;
    GArray *waiting; /* the struct process_state of the retired processes that need another round */
    bool has_failed;
    const struct record_options *options;
    const GPtrArray *events;
    GHashTable *region_names;
    GHashTable *files_with_known_regions; /* the module_files whose regions are in `region_names` */
};

static const struct process_state *process_at(const GArray *processes, guint index)
{
    return &g_array_index(processes, struct process_state, index);
}

static struct snapshot_state *snapshots_of(const struct round_writer *writer,
                                           const struct process_state *process)
{
    return stored_processes_snapshots(writer->processes, process->id);
}

/* How long a round waits for a module, from when workers began to read it. Most take a few milliseconds. */
static uint64_t module_patience(const struct store_round *round)
{
    return round->kind == ROUND_CUTTING ? 50 * NS_PER_MS : 500 * NS_PER_MS;
}

/* ---- Creating the file ---- */

/*
 * While there is no file, retired processes are dropped. So a round that has some waits for every module's
 * names, to learn whether there should be a file.
 */
static void learn_region_names(struct round_writer *writer, const struct store_round *round)
{
    bool must_know = round->kind == ROUND_LAST || (!writer->output.writer && round->retired->len);

    for (guint i = 0; i < round->files->len; i++) {
        void *file = round->files->pdata[i];

        if (!g_hash_table_contains(writer->files_with_known_regions, file) &&
            region_names_add(writer->region_names, file,
                             must_know ? MODULE_WAIT_FOR_GOOD : module_patience(round)))
            g_hash_table_add(writer->files_with_known_regions, file);
    }
}

/* Nothing can be counted without a process, a module, and one of the regions that --region may name. */
static bool open_when_needed(struct round_writer *writer, const struct store_round *round, GError **error)
{
    char *const *wanted = writer->options->regions;

    if (!current_file_check(&writer->file, error))
        return false;
    if (wanted)
        learn_region_names(writer, round);
    if (writer->output.writer || round->active->len + round->retired->len == 0 ||
        (round->files->len == 0 && !round->translator) ||
        (wanted && !region_names_hold_any(writer->region_names, wanted)))
        return true;
    return current_file_open_first(&writer->file, round, error);
}

/* ---- Active and retired processes ---- */

static void store_modules(struct round_writer *writer, const struct store_round *round)
{
    /* The files of translated processes are there only for the names of their regions. */
    if (round->translator)
        return;
    stored_modules_add(&writer->modules, round->files);
    stored_modules_need_all(&writer->modules, round->active);
    stored_modules_need_all(&writer->modules, round->retired);
    stored_modules_write(&writer->modules, module_patience(round));
    writer->totals.usage.has_twins = writer->modules.has_twins;
}

static bool lacks_module(const struct round_writer *writer, const struct process_state *process)
{
    return stored_modules_are_pending(&writer->modules, process);
}

static bool has_partial_snapshot(const struct round_writer *writer, const struct process_state *process)
{
    return snapshot_is_partial(snapshots_of(writer, process));
}

static void keep_waiting(struct round_writer *writer, GArray *retired,
                         bool (*must_wait)(const struct round_writer *, const struct process_state *))
{
    guint kept = 0;

    for (guint i = 0; i < retired->len; i++) {
        struct process_state process = *process_at(retired, i);

        if (must_wait(writer, &process))
            g_array_append_val(writer->waiting, process);
        else
            g_array_index(retired, struct process_state, kept++) = process;
    }
    g_array_set_size(retired, kept);
}

static void cut_pieces(struct round_writer *writer, const struct store_round *round)
{
    enum piece_cut cut = piece_rate_is_due(&writer->piece_rate, now_ns()) ? CUT_TIMED : CUT_RINGS;
    struct cut_outcome outcome = {.was_timed = cut == CUT_TIMED};

    for (guint i = 0; i < round->active->len; i++) {
        if (!lacks_module(writer, process_at(round->active, i)))
            stored_processes_cut(writer->processes, process_at(round->active, i), cut, &outcome);
    }
    piece_rate_adapt(&writer->piece_rate, outcome, round->info.duration_ns - writer->file.rotation.start_ns,
                     now_ns());
}

/* For the estimate of what ticks and probes cost the recorded processes. */
static void add_usage(struct round_writer *writer, const struct ebpf_count *count)
{
    const struct event *event = count->key.event ? writer->events->pdata[count->key.event - 1] : NULL;
    struct usage *usage = &writer->totals.usage;

    if (count->key.kind == EBPF_ENTRY)
        usage->probes += count->count;
    else if (count->key.kind < EBPF_ENTRY)
        *(event && event->period == 1 ? &usage->occurrences : &usage->interrupts) += count->count;
}

/*
 * A count may be about code or an arena that is newer than the round. If the process is active, such a count
 * is taken out of `counts` and tried once more in the next round.
 */
static void resolve_counts(struct round_writer *writer, const struct store_round *round,
                           const struct process_state *process, bool is_active, GArray *counts)
{
    address_resolver_charge_to(writer->output.resolver, snapshot_budget(snapshots_of(writer, process)));
    for (guint i = counts->len; i-- > 0;) {
        struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);
        bool is_known =
            address_resolver_find_tick(&writer->output, round->files->len, process->code, count) &&
            (process->arena >= 0 || !count->key.set);

        if (!is_known && is_active && !count->has_waited) {
            count->has_waited = true;
            pending_counts_defer(writer->counts, count, 1);
            g_array_remove_index_fast(counts, i);
            continue;
        }
        /* After a rotation, a tick may be the first thing in the new file to need its module. */
        if (count->key.table && !snapshot_output_module(&writer->output, count->key.table)) {
            stored_modules_need(&writer->modules, round->files->pdata[count->key.table - 1]);
            stored_modules_write(&writer->modules, module_patience(round));
        }
        add_usage(writer, count);
    }
}

static void take_snapshot(struct round_writer *writer, const struct store_round *round,
                          const struct process_state *process, bool is_active)
{
    if (lacks_module(writer, process))
        return;
    g_autoptr(GArray) counts = pending_counts_take(writer->counts, process->id);
    /* A retired process's traces are taken by finish_retired(). */
    bool has_batch = writer->trace_queue && is_active;
    g_auto(TraceBatch) batch = has_batch
                                   ? trace_queue_take(writer->trace_queue, process->id, round->files->len)
                                   : (struct trace_batch){0};

    if (counts)
        resolve_counts(writer, round, process, is_active, counts);
    stored_processes_take_snapshot(writer->processes, process, counts);
    if (has_batch)
        trace_batch_write(&batch, &writer->output, snapshot_rows(snapshots_of(writer, process)));
}

static void take_snapshots(struct round_writer *writer, const struct store_round *round)
{
    for (guint i = 0; i < round->active->len; i++)
        take_snapshot(writer, round, process_at(round->active, i), true);
    for (guint i = 0; i < round->retired->len; i++)
        take_snapshot(writer, round, process_at(round->retired, i), false);
    /* The processes that were skipped get their counts in a later round. */
    pending_counts_defer_processes(writer->counts, round->active);
    pending_counts_defer_processes(writer->counts, writer->waiting);
}

/* Call after the process's last snapshot. */
static void finish_retired(struct round_writer *writer, const struct process_state *process)
{
    const struct snapshot_state *snapshots = snapshots_of(writer, process);

    if (writer->trace_queue) {
        g_auto(TraceBatch) batch = trace_queue_take_last(writer->trace_queue, process->id);

        trace_batch_write(&batch, &writer->output, snapshot_rows(snapshots));
    }
    stored_processes_write_kept_pieces(writer->processes, process);
    writer->totals.armed_processes += snapshot_was_armed(snapshots);
    snapshot_report_damage(snapshots, &writer->output);
}

static void release_retired(struct round_writer *writer, GArray *retired)
{
    for (guint i = 0; i < retired->len; i++) {
        struct process_state *process = &g_array_index(retired, struct process_state, i);

        /* Even if nothing was written, the ring reader must be done with the arena before that is closed. */
        if (writer->trace_queue) {
            struct trace_batch unwritten = trace_queue_take_last(writer->trace_queue, process->id);

            trace_batch_clear(&unwritten);
        }
        process_state_release(process);
        stored_processes_remove(writer->processes, process->id);
    }
    g_array_set_size(retired, 0);
}

/* ---- Rounds ---- */

/* The snapshots of this round are both the end of one file and the start of the next. */
static bool rotate(struct round_writer *writer, const struct store_round *round, GError **error)
{
    for (guint i = 0; i < round->active->len; i++) {
        const struct process_state *process = process_at(round->active, i);

        snapshot_end_file(snapshots_of(writer, process), &writer->output, process->id);
    }
    if (!current_file_rotate(&writer->file, round, error))
        return false;
    stored_processes_begin_file(writer->processes);
    stored_modules_begin_file(&writer->modules, round->files);
    if (writer->output.parts)
        part_store_begin_file(writer->output.parts);
    return true;
}

static bool end_round(struct round_writer *writer, const struct store_round *round, bool is_final,
                      GError **error)
{
    const GError *unreadable = writer->modules.first_unreadable;
    bool rotates = round->kind == ROUND_USUAL && rotation_is_due(&writer->file.rotation, &round->info);

    for (guint i = 0; rotates && i < round->active->len; i++)
        stored_processes_write_kept_pieces(writer->processes, process_at(round->active, i));
    /*
     * Counts mean nothing without a module's notes, and must not replace the recording that was there before.
     */
    if (writer->output.parts)
        writer->modules.count += part_store_finish_round(writer->output.parts, writer->output.writer);
    else if (writer->modules.count == 0)
        return !is_final || fail(error, unreadable->code, "nothing was recorded: %s", unreadable->message);
    if (rotates)
        return rotate(writer, round, error);
    return current_file_commit(&writer->file, round, is_final, error) &&
           current_file_check_size(&writer->file, writer->modules.count, error);
}

static bool write_round(struct round_writer *writer, const struct store_round *round, GError **error)
{
    if (round->translator && !writer->output.parts)
        writer->output.parts = part_store_new(round->translator, writer->output.loss_counts);
    stored_processes_begin_round(writer->processes, round);
    writer->totals.processes = stored_processes_highest_id(writer->processes);
    /* The counts are fetched before the snapshots, whose tables then have every set that the counts name. */
    if (round->kind >= ROUND_USUAL)
        pending_counts_fetch(writer->counts, writer->totals.processes, round->files->len);
    if (!open_when_needed(writer, round, error))
        return false;
    if (!writer->output.writer)
        return true;
    if (round->kind == ROUND_OPENING)
        return current_file_commit(&writer->file, round, false, error);

    store_modules(writer, round);
    keep_waiting(writer, round->retired, lacks_module);
    if (round->kind >= ROUND_FLUSHING && writer->waiting->len && !round->retired->len)
        sleep_ms(MODULE_PAUSE_MS);
    stored_processes_note_retired(writer->processes, round->retired);
    if (writer->piece_rate.interval)
        cut_pieces(writer, round);
    if (round->kind == ROUND_CUTTING)
        return true;

    take_snapshots(writer, round);
    stored_processes_settle(writer->processes, round->retired);
    keep_waiting(writer, round->retired, has_partial_snapshot);
    bool is_final = round->kind == ROUND_LAST && !writer->waiting->len;
    if (is_final && writer->modules.count == 0)
        stored_modules_write(&writer->modules, MODULE_WAIT_FOR_GOOD);
    for (guint i = 0; i < round->retired->len; i++)
        finish_retired(writer, process_at(round->retired, i));
    return end_round(writer, round, is_final, error);
}

/* Each repeat of a flushing round commits, so the processes that are done do not depend on the slow ones. */
void round_writer_run(struct round_writer *writer, const struct store_round *round, GError **error)
{
    int *finished_file = writer->options->finished_file;

    do {
        if (round->kind >= ROUND_USUAL) {
            g_array_prepend_vals(round->retired, writer->waiting->data, writer->waiting->len);
            g_array_set_size(writer->waiting, 0);
        }
        writer->has_failed = writer->has_failed || !write_round(writer, round, error);
        release_retired(writer, round->retired);
    } while (round->kind >= ROUND_FLUSHING && writer->waiting->len);
    if (round->kind == ROUND_LAST && finished_file)
        *finished_file = fcntl(output_name_descriptor(writer->file.output_name), F_DUPFD_CLOEXEC, 0);
}

struct store_totals round_writer_totals(const struct round_writer *writer)
{
    struct store_totals totals = writer->totals;

    totals.waiting = writer->waiting->len;
    totals.cutting_spacing_ns = writer->piece_rate.spacing_ns;
    return totals;
}

bool round_writer_check_regions(const struct round_writer *writer, GError **error)
{
    return region_names_check(writer->region_names, writer->options->regions, error);
}

struct round_writer *round_writer_new(struct output_name *output_name, const struct control_request *request,
                                      const struct record_options *options, const GPtrArray *events,
                                      struct ebpf *ebpf, struct trace_queue *trace_queue,
                                      struct loss_counts *loss_counts, struct piece_rate piece_rate)
{
    struct round_writer *writer = g_new(struct round_writer, 1);

    *writer = (struct round_writer){
        .output = {.loss_counts = loss_counts,
                   .resolver = address_resolver_new(ebpf != NULL, loss_counts),
                   .request = request,
                   .module_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                   .without_clock = g_hash_table_new(NULL, NULL)},
        .file = current_file_start(output_name, options, events, &writer->output, &writer->totals),
        .modules = stored_modules_start(&writer->output, ebpf != NULL),
        .processes = stored_processes_new(&writer->output, &writer->piece_rate, options->rotation_ns != 0),
        .counts = pending_counts_new(ebpf),
        .trace_queue = trace_queue,
        .piece_rate = piece_rate,
        .waiting = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .options = options,
        .events = events,
        .region_names = region_names_new(),
        .files_with_known_regions = g_hash_table_new(NULL, NULL),
    };
    return writer;
}

void round_writer_free(struct round_writer *writer)
{
    release_retired(writer, writer->waiting);
    g_array_unref(writer->waiting);
    recording_writer_free(writer->output.writer);
    g_clear_pointer(&writer->output.parts, part_store_free);
    address_resolver_free(writer->output.resolver);
    g_array_unref(writer->output.module_numbers);
    g_hash_table_unref(writer->output.without_clock);
    stored_modules_clear(&writer->modules);
    stored_processes_free(writer->processes);
    pending_counts_free(writer->counts);
    g_hash_table_unref(writer->region_names);
    g_hash_table_unref(writer->files_with_known_regions);
    g_free(writer);
}
