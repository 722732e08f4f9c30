/* What the store does with one round. */
#include "collect/snapshot/history.h"
#include "collect/snapshot/resolver.h"
#include "collect/store/store_parts.h"

/* The processes share this, but each gets at least the shortest turn. Most need far less. */
#define ROUND_TIME (500 * NS_PER_MS)
#define SHORTEST_TURN (100 * NS_PER_MS)
/* Between the repeats of a round that must finish, while it waits for a module. */
#define MODULE_PAUSE_MS 50

static void store_modules(struct store *store, const struct store_round *round)
{
    stored_modules_add(&store->modules, round->files);
    stored_modules_need_all(&store->modules, round->active);
    stored_modules_need_all(&store->modules, round->retired);
    stored_modules_collect(&store->modules, store_patience(round));
    store->progress.usage.has_twins = store->modules.has_twins;
}

/* Returns a GArray of struct ebpf_count for each process. */
static GHashTable *drain_counts(struct store *store, const struct store_round *round)
{
    GHashTable *by_process = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GArray) counts = store->early_counts;

    store->early_counts = g_array_new(FALSE, FALSE, sizeof(struct ebpf_count));
    if (store->ebpf)
        ebpf_take_counts(store->ebpf, counts);
    for (guint i = 0; i < counts->len; i++) {
        const struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);
        void *process = GUINT_TO_POINTER(count->key.process);
        GArray *output_file = g_hash_table_lookup(by_process, process);

        if (count->key.process > store->progress.processes || count->key.table > round->files->len) {
            output_file = store->early_counts;
        } else if (!output_file) {
            output_file = g_array_new(FALSE, FALSE, sizeof(*count));
            g_hash_table_insert(by_process, process, output_file);
        }
        g_array_append_vals(output_file, count, 1);
    }
    return by_process;
}

static void greet(struct store *store, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct process_state *process = &g_array_index(processes, struct process_state, i);

        if (!store_history(store, process))
            g_hash_table_insert(store->histories, GUINT_TO_POINTER(process->id),
                                history_new(store->rotation.period_ns != 0));
        store->progress.processes = MAX(store->progress.processes, process->id);
    }
}

static void add_usage(struct store *store, const struct ebpf_count *count)
{
    const struct event *event = count->key.event ? store->events->pdata[count->key.event - 1] : NULL;
    struct usage *usage = &store->progress.usage;

    if (count->key.kind == EBPF_ENTRY)
        usage->probes += count->count;
    else if (count->key.kind < EBPF_ENTRY)
        *(event && event->period == 1 ? &usage->occurrences : &usage->interrupts) += count->count;
}

/* A count may be of code or of an arena that is so new that this round lacks it. Such a one waits for the
 * next. */
static void resolve(struct store *store, const struct store_round *round, const struct process_state *process,
                    bool may_wait, GArray *counts)
{
    resolver_charge(store->ledger.resolver, &store_history(store, process)->budget);
    for (guint i = counts->len; i-- > 0;) {
        struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);
        bool is_known = resolver_resolve(store->ledger.resolver, round->files->len, process->code, count) &&
                        (process->arena >= 0 || !count->key.set);

        if (is_known || !may_wait || count->has_waited) {
            if (count->key.table && !ledger_module(&store->ledger, count->key.table)) {
                stored_modules_need(&store->modules, round->files->pdata[count->key.table - 1]);
                stored_modules_collect(&store->modules, store_patience(round));
            }
            add_usage(store, count);
            continue;
        }
        count->has_waited = true;
        g_array_append_vals(store->early_counts, count, 1);
        g_array_remove_index_fast(counts, i);
    }
}

static void take_snapshots(struct store *store, const struct store_round *round, const GArray *processes,
                           GHashTable *all_counts)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct process_state *process = &g_array_index(processes, struct process_state, i);
        GArray *counts = g_hash_table_lookup(all_counts, GUINT_TO_POINTER(process->id));
        bool batches = store->trace_queue && processes == round->active;

        if (stored_modules_hold_up(&store->modules, process))
            continue;
        g_auto(TraceBatch) trace_batch =
            batches ? trace_queue_take(store->trace_queue, process->id, round->files->len)
                    : (struct trace_batch){0};
        if (counts)
            resolve(store, round, process, processes == round->active, counts);
        store_snapshot(store, process, counts);
        if (batches)
            trace_batch_store(&trace_batch, &store->ledger, store_history(store, process));
        g_hash_table_remove(all_counts, GUINT_TO_POINTER(process->id));
    }
}

/* For the processes that have had no turn. */
static void keep_counts(struct store *store, GHashTable *all_counts, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        const GArray *counts = g_hash_table_lookup(
            all_counts, GUINT_TO_POINTER(g_array_index(processes, struct process_state, i).id));

        if (counts)
            g_array_append_vals(store->early_counts, counts->data, counts->len);
    }
}

/* The drain must let go of each arena, even if nothing can be written. */
void store_take_last_batches(struct store *store, const GArray *departures, bool stores)
{
    for (guint i = 0; store->trace_queue && i < departures->len; i++) {
        const struct process_state *process = &g_array_index(departures, struct process_state, i);
        g_auto(TraceBatch) trace_batch = trace_queue_take_last(store->trace_queue, process->id);

        if (stores)
            trace_batch_store(&trace_batch, &store->ledger, store_history(store, process));
    }
}

/* Those that have just left get their last cut. */
static void note_leaving(struct store *store, GArray *departures)
{
    uint64_t cost_ns = 0;

    for (guint i = 0; i < departures->len; i++) {
        const struct process_state *process = &g_array_index(departures, struct process_state, i);

        if (history_note_leaving(store_history(store, process)) && store->cut_rate.interval)
            store_cut(store, process, true, true, &cost_ns);
    }
}

static void cut_pieces(struct store *store, const struct store_round *round)
{
    bool is_tick = cut_rate_is_tick(&store->cut_rate);
    bool has_rings = false;
    uint64_t cost_ns = 0;

    for (guint i = 0; i < round->active->len; i++) {
        const struct process_state *process = &g_array_index(round->active, struct process_state, i);

        if (!stored_modules_hold_up(&store->modules, process))
            has_rings |= store_cut(store, process, is_tick, false, &cost_ns);
    }
    cut_rate_adapt(&store->cut_rate, is_tick, has_rings, cost_ns,
                   round->info.duration_ns - store->rotation.start_ns);
    store->progress.cutting_spacing_ns = store->cut_rate.spacing_ns;
}

static void note_trouble(struct store *store, const struct history *history)
{
    if (history_trouble(history))
        loss_counts_add(store->ledger.loss_counts, LOSS_UNREADABLE_PROCESS, history_trouble(history), 1);
}

static void sum_up(struct store *store, const GArray *departures)
{
    for (guint i = 0; i < departures->len; i++) {
        const struct history *history =
            store_history(store, &g_array_index(departures, struct process_state, i));

        store->progress.armed_processes += history_was_armed(history);
        note_trouble(store, history);
    }
}

static void note_cuts(struct store *store, const struct store_round *round)
{
    for (guint i = 0; i < round->active->len; i++) {
        const struct process_state *process = &g_array_index(round->active, struct process_state, i);

        note_trouble(store, store_history(store, process));
        history_note_cut(store_history(store, process), &store->ledger, process->id);
    }
}

bool store_write_round(struct store *store, const struct store_round *round, GError **error)
{
    greet(store, round->active);
    greet(store, round->retired);
    /* Before the snapshots, which then know every set that the counts name. */
    g_autoptr(GHashTable) counts = round->kind < ROUND_USUAL ? NULL : drain_counts(store, round);

    if (!store_open_when_needed(store, round, error))
        return false;
    if (!store->ledger.writer)
        return true;
    if (round->kind == ROUND_OPENING)
        return store_commit(store, round, false, error);
    store_modules(store, round);
    store->turn_ns = MAX(ROUND_TIME / MAX(round->active->len + round->retired->len, 1), SHORTEST_TURN);
    store_keep_waiting(store, round->retired, false);
    if (round->kind >= ROUND_FLUSHING && store->waiting->len && !round->retired->len)
        sleep_ms(MODULE_PAUSE_MS);
    note_leaving(store, round->retired);
    if (store->cut_rate.interval)
        cut_pieces(store, round);
    if (round->kind == ROUND_CUTTING)
        return true;
    take_snapshots(store, round, round->active, counts);
    take_snapshots(store, round, round->retired, counts);
    keep_counts(store, counts, round->active);
    keep_counts(store, counts, store->waiting);
    store_settle(store, round->retired);
    store_keep_waiting(store, round->retired, true);
    if (round->kind == ROUND_LAST && !store->waiting->len && store->modules.count == 0)
        stored_modules_collect(&store->modules, MODULE_WAIT_FOR_GOOD);
    store_take_last_batches(store, round->retired, true);
    sum_up(store, round->retired);
    /* Counts without a module's notes mean nothing, and must not take the place of the last recording. */
    if (store->modules.count == 0)
        return round->kind != ROUND_LAST || store->waiting->len ||
               fail(error, store->modules.first_unreadable->code, "nothing was recorded: %s",
                    store->modules.first_unreadable->message);
    if (round->kind == ROUND_USUAL && rotation_is_due(&store->rotation, &round->info)) {
        note_cuts(store, round);
        return store_rotate(store, round, error);
    }
    return store_commit(store, round, false, error) && store_check_size(store, error);
}
