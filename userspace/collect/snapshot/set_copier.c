#include "collect/snapshot/set_copier.h"

#include "collect/arena/arena_file.h"
#include "layout/region.h"

#include <xxhash.h>

struct set_copier {
    struct process_rows *rows;
    struct process_budget *budget;
    struct baseline *baseline;
    /*
     * Of the counters as they were last written, by arena_totals_key(). They are kept over a rotation, since
     * counters that never change again have nothing to add to the next file.
     */
    GHashTable *digests;
    uint32_t next_slot;
    bool counters_changed;
    bool stats_changed;
};

/*
 * The runtime adds to a set's time when a thread leaves the set. This is what a thread that is still in it
 * adds.
 */
struct set_occupancy {
    uint64_t cycles;
    bool is_open; /* the thread is in this set, or in one inside it */
};

struct set_copier *set_copier_new(struct process_rows *rows, struct process_budget *budget,
                                  struct baseline *baseline)
{
    struct set_copier copier = {
        .rows = rows, .budget = budget, .baseline = baseline, .digests = g_hash_table_new(NULL, NULL)};

    return g_memdup2(&copier, sizeof(copier));
}

void set_copier_free(struct set_copier *copier)
{
    g_hash_table_unref(copier->digests);
    g_free(copier);
}

/* Returns an array by slot, for g_free(). */
static struct set_occupancy *find_occupancies(const struct arena_view *view)
{
    const struct process_state *process = view->process;
    struct set_occupancy *occupancies = g_new0(struct set_occupancy, view->header.slot_count + 1);

    for (uint32_t i = 0; i < view->header.thread_count; i++) {
        const struct arena_thread *thread = &view->threads[i];

        if (!arena_view_is_current(view, thread->session) || !arena_view_has_set(view, thread->current))
            continue;
        uint64_t last_seen =
            thread_list_find(process->thread_list, (pid_t)thread->tid, thread->since).last_seen;
        uint64_t end = MIN(process->end.cycles, last_seen);

        occupancies[thread->current].cycles = end > thread->since ? end - thread->since : 0;
        for (uint32_t slot = thread->current; slot && !occupancies[slot].is_open;
             slot = view->sets[slot].parent)
            occupancies[slot].is_open = true;
    }
    return occupancies;
}

/* What a set's statistics have gained during the current file. */
static struct arena_set_stats take_stats_gains(const struct set_copier *copier, uint32_t slot,
                                               const struct arena_set_stats *stats,
                                               struct set_occupancy occupancy)
{
    union {
        struct arena_set_stats stats;
        __u64 words[sizeof(struct arena_set_stats) / sizeof(__u64)];
    } gains = {*stats};

    gains.stats.cycles += occupancy.cycles;
    baseline_update_array(copier->baseline, arena_totals_key(0, slot), gains.words,
                          G_N_ELEMENTS(gains.words));
    return gains.stats;
}

/* Each execution that has ended is in the histogram of latencies. */
static bool is_region_open(const struct arena_set_stats *stats, struct set_occupancy occupancy)
{
    uint64_t ends = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        ends += stats->latencies[i];
    return (occupancy.is_open && !stats->inherited) || stats->entries + (uint64_t)stats->moved_in > ends;
}

static void put_stats(struct set_copier *copier, const struct arena_view *view, uint32_t slot,
                      const struct arena_set_stats *stats, struct set_occupancy occupancy)
{
    struct process_rows *rows = copier->rows;
    struct arena_set_stats gains = take_stats_gains(copier, slot, stats, occupancy);

    /* Threads that ended during an earlier file stay out of this one. */
    if (process_rows_follow_rotation(rows) && !gains.entries && !gains.cycles &&
        !process_rows_has_set(rows, slot))
        return;
    struct set_row *set = process_rows_need_set(rows, view, slot);
    struct recording_set *record = &set->record;
    uint64_t digest = XXH3_64bits(stats, sizeof(*stats));
    bool is_region = record->region != REGION_NONE && !record->sample;
    bool open_at_end = is_region && is_region_open(stats, occupancy);

    if (digest == set->stats_digest && gains.cycles == record->cycles && open_at_end == record->open_at_end)
        return;
    copier->stats_changed |= digest != set->stats_digest;
    view->output->entries += is_region ? gains.entries - record->entries : 0;
    set->stats_digest = digest;
    record->entries = gains.entries;
    record->counted_entries = gains.counted_entries;
    record->cycles = gains.cycles;
    record->inherited = stats->inherited;
    record->open_at_start = (is_region && stats->entries == 0 && !stats->moved_in && !stats->inherited) ||
                            process_rows_was_open_at_rotation(rows, slot);
    record->open_at_end = open_at_end;
    recording_put_set(view->output->writer, record, gains.latencies);
}

static void copy_stats(struct set_copier *copier, const struct arena_view *view, uint32_t slot,
                       struct set_occupancy occupancy)
{
    int arena = view->process->arena;
    uint64_t start = arena_view_slot_offset(view, slot);
    struct arena_set_stats stats = {0};
    /* A sample has only the first two fields. */
    size_t size = view->sets[slot].sample ? offsetof(struct arena_set_stats, counted_entries) : sizeof(stats);

    if (arena_has_data(arena, start, size))
        arena_read(arena, start, &stats, size);
    if (stats.entries || stats.cycles || stats.inherited || occupancy.is_open ||
        process_rows_has_set(copier->rows, slot))
        put_stats(copier, view, slot, &stats, occupancy);
}

static void copy_module_counters(struct set_copier *copier, const struct arena_view *view, uint32_t slot,
                                 const struct module_loads *loads, struct counter_window *window)
{
    g_autoptr(GBytes) totals = module_loads_read(loads, window);

    if (!totals)
        return;
    uint64_t key = arena_totals_key(loads->module, slot);
    void *digest = GSIZE_TO_POINTER(XXH3_64bits(g_bytes_get_data(totals, NULL), g_bytes_get_size(totals)));

    if (digest == g_hash_table_lookup(copier->digests, GSIZE_TO_POINTER(key)))
        return;
    g_hash_table_insert(copier->digests, GSIZE_TO_POINTER(key), digest);
    copier->counters_changed = true;
    g_autoptr(GBytes) gains = baseline_update(copier->baseline, key, totals);
    uint32_t set = process_rows_need_set(copier->rows, view, slot)->record.id;

    if (view->output->parts)
        part_store_put_counters(view->output->parts, view->output->writer, set, loads->module, gains);
    else
        recording_put_sparse_counters(view->output->writer, set, loads->module, gains);
}

static bool is_within_budget(struct set_copier *copier)
{
    struct process_budget *budget = copier->budget;
    uint64_t memory = process_rows_memory(copier->rows) + baseline_memory(copier->baseline) +
                      g_hash_table_size(copier->digests) * BUDGET_HASH_ENTRY_BYTES;

    if (!budget->counts_limit)
        budget->counts_limit = budget_check(budget, memory);
    return !budget->counts_limit;
}

/* A check of the budget is a system call, so it follows only the modules that needed a read of the arena. */
static void copy_counters(struct set_copier *copier, const struct arena_view *view, uint32_t slot)
{
    struct counter_window window;

    counter_window_start(&window, view->process->arena, arena_view_slot_offset(view, slot));
    for (guint i = 0; i < view->modules->len && (!window.has_moved || is_within_budget(copier)); i++)
        copy_module_counters(copier, view, slot, &g_array_index(view->modules, struct module_loads, i),
                             &window);
}

void set_copier_forget_counters(struct set_copier *copier)
{
    g_hash_table_remove_all(copier->digests);
}

void set_copier_rewind(struct set_copier *copier)
{
    copier->next_slot = 0;
    copier->counters_changed = copier->stats_changed = false;
}

bool set_copier_run(struct set_copier *copier, const struct arena_view *view)
{
    g_autofree struct set_occupancy *occupancies = find_occupancies(view);

    while (copier->next_slot < view->header.slot_count) {
        uint32_t slot = copier->next_slot++;

        if (!arena_view_has_set(view, slot))
            continue;
        copy_stats(copier, view, slot, occupancies[slot]);
        if (arena_view_counts_set(view, slot))
            copy_counters(copier, view, slot);
        if (!is_within_budget(copier) || budget_slice_is_over(copier->budget))
            return false;
    }
    return true;
}

bool set_copier_saw_counting(const struct set_copier *copier)
{
    return copier->counters_changed;
}

bool set_copier_saw_change(const struct set_copier *copier)
{
    return copier->counters_changed || copier->stats_changed;
}
