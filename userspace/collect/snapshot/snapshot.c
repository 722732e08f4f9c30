/*
 * The process keeps counting meanwhile, so a snapshot is of no single instant. Nothing is ever reset: each
 * snapshot holds totals, and the last, taken once the counters are still, replaces the others.
 */
#include "collect/snapshot/snapshot.h"

#include "collect/arena/arena_file.h"
#include "collect/arena/arena_tables.h"
#include "collect/arena/module_loads.h"
#include "collect/modules/code_map.h"
#include "collect/snapshot/history.h"
#include "collect/snapshot/pieces.h"
#include "collect/snapshot/ticks.h"
#include "collect/snapshot/transfers.h"
#include "layout/region.h"

#include <xxhash.h>

/* One may fall in the moment that any thread takes to reach its next check. */
#define FEWEST_MISSED_TICKS 2

/* What a thread in a set adds to it, beyond what the slot holds. */
struct heartbeat {
    uint64_t cycles;
    bool open;
};

void process_state_release(struct process_state *process)
{
    code_map_free(process->code);
    /* If this fails, the next recording says so when it clears them again. */
    if (process->arena >= 0 && process->still_running)
        arena_clear_slots(process->arena, NULL);
    descriptor_close(&process->arena);
    thread_list_free(process->thread_list);
    g_ptr_array_unref(process->files);
}

bool snapshot_has_set(const struct snapshot *snapshot, uint32_t slot)
{
    return slot > 0 && slot < snapshot->header.slot_count && snapshot->sets[slot].owner != 0;
}

static bool is_context(const struct snapshot *snapshot, uint32_t slot)
{
    return snapshot_has_set(snapshot, slot) && !snapshot->sets[slot].sample;
}

static void find_presences(struct snapshot *snapshot)
{
    snapshot->presences = g_new0(struct heartbeat, snapshot->header.slot_count + 1);
    for (uint32_t i = 0; i < snapshot->header.thread_count; i++) {
        const struct arena_thread *thread = &snapshot->threads[i];

        if (thread->session != snapshot->ledger->request->session ||
            !snapshot_has_set(snapshot, thread->current))
            continue;
        uint64_t end = MIN(
            snapshot->process->end.cycles,
            thread_list_find(snapshot->process->thread_list, (pid_t)thread->tid, thread->since).last_seen);
        snapshot->presences[thread->current].cycles = end > thread->since ? end - thread->since : 0;
        for (uint32_t slot = thread->current; slot && !snapshot->presences[slot].open;
             slot = snapshot->sets[slot].parent)
            snapshot->presences[slot].open = true;
    }
}

uint32_t snapshot_register_thread(struct snapshot *snapshot, uint32_t owner)
{
    const struct arena_thread *thread = &snapshot->threads[owner - 1];
    struct thread_history *known = g_hash_table_lookup(snapshot->history->threads, GUINT_TO_POINTER(owner));
    struct thread_list_entry seen = thread_list_find(snapshot->process->thread_list, (pid_t)thread->tid, 0);
    uint32_t sharers = thread->session == snapshot->ledger->request->session ? thread->sharers : 0;

    if (!seen.name[0] && seen.tid == snapshot->process->pid)
        g_strlcpy(seen.name, snapshot->process->name, sizeof(seen.name));
    if (!known) {
        known = g_new0(struct thread_history, 1);
        known->id = ++snapshot->ledger->threads;
        g_hash_table_insert(snapshot->history->threads, GUINT_TO_POINTER(owner), known);
    } else if (known->sharers == sharers && known->seen.own_tid == seen.own_tid &&
               (!seen.name[0] || g_str_equal(known->seen.name, seen.name))) {
        return known->id;
    }
    known->sharers = sharers;
    known->seen = seen;
    recording_put_thread(snapshot->ledger->writer, &(struct recording_thread){
                                                       .id = known->id,
                                                       .process = snapshot->process->id,
                                                       .tid = (uint32_t)seen.tid,
                                                       .name = seen.name,
                                                       .sharers = sharers,
                                                   });
    return known->id;
}

static struct set_history *find_set(const struct snapshot *snapshot, uint32_t slot)
{
    return g_hash_table_lookup(snapshot->history->sets, GUINT_TO_POINTER(slot));
}

/* A set joins the recording when it first holds something, after those around it. */
static struct set_history *register_set(struct snapshot *snapshot, uint32_t slot)
{
    g_autoptr(GSList) chain = NULL;
    struct set_history *set = NULL;

    for (; slot && !(set = find_set(snapshot, slot)); slot = snapshot->sets[slot].parent)
        chain = g_slist_prepend(chain, GUINT_TO_POINTER(slot));
    for (const GSList *link = chain; link; link = link->next) {
        const struct arena_set *source = &snapshot->sets[GPOINTER_TO_UINT(link->data)];
        const struct set_history *parent = set;

        set = g_new0(struct set_history, 1);
        set->row = (struct recording_set){
            .id = ++snapshot->ledger->sets,
            .thread = parent ? parent->row.thread : snapshot_register_thread(snapshot, source->owner),
            .parent = parent ? parent->row.id : 0,
            .region = source->region,
            .sample = source->sample,
            .open_at_start = source->region != REGION_NONE && !source->sample,
        };
        g_hash_table_insert(snapshot->history->sets, link->data, set);
        recording_put_set(snapshot->ledger->writer, &set->row, NULL);
        if (snapshot->ledger->request->traces)
            recording_add_slot(snapshot->ledger->writer, set->row.id, GPOINTER_TO_UINT(link->data));
    }
    return set;
}

uint32_t snapshot_register_set(struct snapshot *snapshot, uint32_t slot)
{
    return register_set(snapshot, slot)->row.id;
}

bool snapshot_counts_set(const struct snapshot *snapshot, uint32_t slot)
{
    return snapshot_has_set(snapshot, slot) &&
           (snapshot->sets[slot].region != REGION_NONE || snapshot->history->whole);
}

/* What a set's statistics have gained during the current file. */
static struct arena_set_stats book_stats(const struct snapshot *snapshot, uint32_t slot,
                                         const struct arena_set_stats *stats)
{
    union {
        struct arena_set_stats stats;
        __u64 words[sizeof(struct arena_set_stats) / sizeof(__u64)];
    } gains = {*stats};

    gains.stats.cycles += snapshot->presences[slot].cycles;
    baseline_book(snapshot->baseline, snapshot_key(0, slot), gains.words, G_N_ELEMENTS(gains.words));
    return gains.stats;
}

static bool is_open(const struct snapshot *snapshot, uint32_t slot, const struct arena_set_stats *stats)
{
    uint64_t ends = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        ends += stats->latencies[i];
    return (snapshot->presences[slot].open && !stats->inherited) ||
           stats->entries + (uint64_t)stats->moved_in > ends;
}

static void put_stats(struct snapshot *snapshot, uint32_t slot, const struct arena_set_stats *stats)
{
    GHashTable *open_at_cut = snapshot->history->open_at_cut;
    struct arena_set_stats gains = book_stats(snapshot, slot, stats);

    /* Threads that ended during an earlier file stay out of this one. */
    if (open_at_cut && !gains.entries && !gains.cycles && !find_set(snapshot, slot))
        return;
    struct set_history *set = register_set(snapshot, slot);
    uint64_t digest = XXH3_64bits(stats, sizeof(*stats));
    bool is_region = set->row.region != REGION_NONE && !set->row.sample;
    bool open_at_end = is_region && is_open(snapshot, slot, stats);

    if (digest == set->stats_digest && gains.cycles == set->row.cycles && open_at_end == set->row.open_at_end)
        return;
    snapshot->changed |= digest != set->stats_digest;
    snapshot->ledger->entries += is_region ? gains.entries - set->row.entries : 0;
    set->stats_digest = digest;
    set->row.entries = gains.entries;
    set->row.counted_entries = gains.counted_entries;
    set->row.cycles = gains.cycles;
    set->row.inherited = stats->inherited;
    set->row.open_at_start = (is_region && stats->entries == 0 && !stats->moved_in && !stats->inherited) ||
                             (open_at_cut && g_hash_table_contains(open_at_cut, GUINT_TO_POINTER(slot)));
    set->row.open_at_end = open_at_end;
    recording_put_set(snapshot->ledger->writer, &set->row, gains.latencies);
}

static void put_counters(struct snapshot *snapshot, uint32_t slot, const struct loads *loads,
                         struct counter_window *window)
{
    g_autoptr(GBytes) counters = loads_read(loads, window);

    if (!counters)
        return;
    void *key = GSIZE_TO_POINTER(snapshot_key(loads->module, slot));
    void *digest =
        GSIZE_TO_POINTER(XXH3_64bits(g_bytes_get_data(counters, NULL), g_bytes_get_size(counters)));
    if (digest == g_hash_table_lookup(snapshot->history->digests, key))
        return;
    g_hash_table_insert(snapshot->history->digests, key, digest);
    snapshot->changed = snapshot->history->is_running = true;
    g_autoptr(GBytes) gains = baseline_book_sparse(snapshot->baseline, GPOINTER_TO_SIZE(key), counters);
    recording_put_sparse_counters(snapshot->ledger->writer, register_set(snapshot, slot)->row.id,
                                  loads->module, gains);
}

static void read_modules(struct snapshot *snapshot)
{
    const GPtrArray *files = snapshot->process->files;

    snapshot->modules = loads_new();
    for (uint32_t i = 0; i < MIN(snapshot->header.module_count, files->len); i++) {
        const struct module_file *file = files->pdata[i];
        uint32_t number = file ? ledger_module(snapshot->ledger, file->number) : 0;

        if (number &&
            !loads_add(snapshot->modules, number, file, arena_read_module(snapshot->process->arena, i)))
            snapshot->history->trouble = "a module's counters do not match its file";
    }
}

static bool is_within_budget(struct history *history)
{
    if (!history->limit)
        history->limit = budget_check(&history->budget, history_memory(history));
    return !history->limit;
}

static void take_set(struct snapshot *snapshot, uint32_t slot)
{
    int arena = snapshot->process->arena;
    uint64_t start = arena_slot_offset(snapshot->header.stride, slot);
    struct arena_set_stats stats = {0};
    size_t size =
        snapshot->sets[slot].sample ? offsetof(struct arena_set_stats, counted_entries) : sizeof(stats);

    if (arena_has_data(arena, start, size))
        arena_read(arena, start, &stats, size);
    if (stats.entries || stats.cycles || stats.inherited || snapshot->presences[slot].open ||
        find_set(snapshot, slot))
        put_stats(snapshot, slot, &stats);
    if (!snapshot_counts_set(snapshot, slot))
        return;
    struct counter_window window;

    counter_window_start(&window, arena, start);
    for (guint i = 0;
         i < snapshot->modules->len && (!window.has_moved || is_within_budget(snapshot->history)); i++)
        put_counters(snapshot, slot, &g_array_index(snapshot->modules, struct loads, i), &window);
}

/* False if the turn ended first. */
static bool take_sets(struct snapshot *snapshot)
{
    struct history *history = snapshot->history;

    while (history->next_slot < snapshot->header.slot_count) {
        uint32_t slot = history->next_slot++;

        if (!snapshot_has_set(snapshot, slot))
            continue;
        take_set(snapshot, slot);
        if (!is_within_budget(history) || budget_turn_is_over(&history->budget))
            return false;
    }
    return true;
}

/* A thread that slept in a twin since the last recording may count without having taken up the request. */
static bool would_count_whole(const struct snapshot *snapshot)
{
    const GPtrArray *files = snapshot->process->files;
    bool has_markers = false;

    for (guint i = 0; i < files->len; i++)
        has_markers |= files->pdata[i] && ((const struct module_file *)files->pdata[i])->has_markers;
    return snapshot->ledger->request->all_code || !has_markers;
}

bool snapshot_open(struct snapshot *snapshot)
{
    struct history *history = snapshot->history;
    const struct arena_header *header = &snapshot->header;

    snapshot->baseline = history->baseline;
    if (snapshot->process->arena < 0)
        return false;
    if (!arena_read_header(snapshot->process->arena, &snapshot->header, NULL)) {
        history->trouble = "the header of its counters was overwritten";
        return false;
    }
    history->whole =
        header->session == snapshot->ledger->request->session ? header->whole : would_count_whole(snapshot);
    snapshot->threads = arena_read_table(snapshot->process->arena, offsetof(struct arena, threads),
                                         header->thread_count, sizeof(struct arena_thread));
    read_modules(snapshot);
    if (!tables_read_sets(snapshot->process->arena, header, &snapshot->sets))
        history->trouble = "its table of sets was overwritten";
    return true;
}

void snapshot_close(struct snapshot *snapshot)
{
    g_clear_pointer(&snapshot->modules, g_array_unref);
    g_free(snapshot->threads);
    g_free(snapshot->sets);
    g_free(snapshot->presences);
}

/* After these, some of the process stays uncounted without any further loss. */
static bool may_last(enum arena_loss loss)
{
    return loss == ARENA_LOST_THREADS || loss == ARENA_LOST_COUNTER_BASE || loss == ARENA_LOST_MODULES ||
           loss == ARENA_LOST_CHILDREN || loss == ARENA_LOST_INHERITANCES || loss == ARENA_LOST_WAITS ||
           loss == ARENA_LOST_COLLECTOR || loss == ARENA_LOST_CYCLE_COUNTER;
}

static void put_losses(struct snapshot *snapshot)
{
    struct recording_writer *writer = snapshot->ledger->writer;
    const __u64 *totals = snapshot->header.losses;
    uint32_t process = snapshot->process->id;
    __u64 gains[ARENA_LOSS_COUNT];

    memcpy(gains, totals, sizeof(gains));
    baseline_book(snapshot->baseline, snapshot_key(0, 0), gains, ARENA_LOSS_COUNT);
    for (int i = 0; i < ARENA_LOSS_COUNT; i++) {
        snapshot->ledger->has_losses |= totals[i] != 0;
        recording_put_loss(writer, process, loss_name_of_arena(i), NULL, gains[i]);
        if (totals[i] > gains[i] && may_last(i))
            recording_put_loss(writer, process, LOSS_EARLIER, loss_name_of_arena(i), 1);
    }
    recording_put_loss(writer, process, LOSS_CUT, NULL, snapshot->history->ran_at_cut);
}

static bool is_traced(const struct snapshot *snapshot, uint32_t owner)
{
    const struct control_request *request = snapshot->ledger->request;
    const struct arena_thread *thread = &snapshot->threads[owner - 1];

    return request->traces && thread->trace && thread->session == request->session;
}

static void take_arena(struct snapshot *snapshot)
{
    struct history *history = snapshot->history;
    const struct arena_header *header = &snapshot->header;
    bool ours = header->session == snapshot->ledger->request->session;

    find_presences(snapshot);
    bool is_whole = take_sets(snapshot) &&
                    (!snapshot->ledger->request->transfers || transfers_take(history->transfers, snapshot));
    history->is_partial = !is_whole && !history->limit;
    if (history->names != header->name_count)
        history->names = tables_put_names(snapshot->process->arena, snapshot->ledger->writer);
    for (uint32_t owner = 1; owner <= header->thread_count; owner++) {
        if (g_hash_table_contains(history->threads, GUINT_TO_POINTER(owner)) || is_traced(snapshot, owner))
            snapshot_register_thread(snapshot, owner);
    }
    history->armed |= ours || snapshot->changed;
    if (ours)
        put_losses(snapshot);
}

static void add_probe_hits(struct set_history *set, const struct ebpf_count *count)
{
    if (!set->probe_latencies)
        set->probe_latencies = g_new0(__u64, HISTOGRAM_BUCKETS);
    if (count->key.kind == EBPF_ENTRY)
        set->probe_entries += count->count;
    else
        set->probe_latencies[count->key.index] += count->count;
}

/* A thread that was already in a loop without a check runs on in the dormant body, and only ticks show that.
 */
static bool was_missed(const struct snapshot *snapshot, const struct ebpf_key *key)
{
    const struct control_request *request = snapshot->ledger->request;

    if (key->kind != EBPF_TICK_DORMANT || key->event || key->address == DORMANT_UNASKED)
        return false;
    if (is_context(snapshot, key->set))
        return !request->in_bursts && request->every <= 1 && snapshot_counts_set(snapshot, key->set);
    return key->address == DORMANT_ASKED_IN_REGION || would_count_whole(snapshot);
}

static void put_missed_ticks(const struct snapshot *snapshot)
{
    if (snapshot->history->missed_ticks < FEWEST_MISSED_TICKS)
        return;
    snapshot->ledger->has_losses = true;
    recording_put_loss(snapshot->ledger->writer, snapshot->process->id, LOSS_UNREACHED, NULL,
                       snapshot->history->missed_ticks);
}

static void take_counts(struct snapshot *snapshot, const GArray *counts)
{
    g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
    GHashTableIter iterator;
    struct set_history *set;

    for (guint i = 0; i < counts->len; i++) {
        const struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);

        set = is_context(snapshot, count->key.set) ? register_set(snapshot, count->key.set) : NULL;
        if (count->key.kind < EBPF_ENTRY) {
            snapshot->history->missed_ticks += was_missed(snapshot, &count->key) ? count->count : 0;
            ticks_add(snapshot->ledger, snapshot->process->id, set ? set->row.id : 0, count);
        } else if (set) {
            add_probe_hits(set, count);
            g_hash_table_add(probed, set);
        }
    }
    g_hash_table_iter_init(&iterator, probed);
    while (g_hash_table_iter_next(&iterator, (void **)&set, NULL))
        recording_put_probes(snapshot->ledger->writer, set->row.id, set->probe_entries, set->probe_latencies);
    put_missed_ticks(snapshot);
}

bool snapshot_cut(struct ledger *ledger, struct history *history, const struct process_state *process,
                  bool is_tick, bool is_last)
{
    struct snapshot snapshot = {.ledger = ledger, .history = history, .process = process};

    if (snapshot_open(&snapshot))
        delta_builder_cut(history->delta_builder, &snapshot, is_tick, is_last);
    snapshot_close(&snapshot);
    return delta_builder_has_rings(history->delta_builder);
}

void snapshot_take(struct ledger *ledger, struct history *history, const struct process_state *process,
                   const GArray *counts)
{
    struct snapshot snapshot = {.ledger = ledger, .history = history, .process = process};
    uint64_t start_ns = MAX(process->start.ns, ledger->start.ns);

    if (!history->is_partial) {
        history->trouble = NULL;
        history->is_running = history->has_changed = false;
        history->next_slot = history->next_table = 0;
    }
    history->is_partial = false;
    if (!history->limit && snapshot_open(&snapshot))
        take_arena(&snapshot);
    history->has_changed |= snapshot.changed;
    history->last_snapshots += history->budget.is_leaving && !history->is_partial;
    recording_put_loss(ledger->writer, process->id, LOSS_PROCESS_LIMIT, history->limit,
                       history->limit != NULL);
    ledger->has_losses |= history->limit != NULL;
    /* Whatever sets its threads point to are left from an earlier recording. */
    if (!history->armed || !snapshot.sets)
        snapshot.header.slot_count = 0;
    if (counts)
        take_counts(&snapshot, counts);
    recording_put_process(ledger->writer, &(struct recording_process){
                                              .id = process->id,
                                              .parent = process->parent,
                                              .pid = (uint32_t)process->pid,
                                              .name = process->name,
                                              .whole = history->whole,
                                              .still_running = process->still_running,
                                              .counted_ns = process->end.ns - MIN(process->end.ns, start_ns),
                                          });
    snapshot_close(&snapshot);
}
