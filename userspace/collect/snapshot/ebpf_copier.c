#include "collect/snapshot/ebpf_copier.h"

#include "collect/kernel/ebpf.h"

/* `set` is the number in the recording, or 0. */
static void add_ticks(const struct arena_view *view, uint32_t set, const struct ebpf_count *count)
{
    static const enum tick_place places[] = {
        [EBPF_TICK_OTHER] = TICK_OTHER,  [EBPF_TICK_TWIN] = TICK_TWIN,     [EBPF_TICK_DORMANT] = TICK_DORMANT,
        [EBPF_TICK_OVERHEAD] = TICK_OWN, [EBPF_TICK_KERNEL] = TICK_KERNEL, [EBPF_TICK_NO_TWIN] = TICK_DORMANT,
    };
    struct recording_ticks ticks = {
        .process = view->process->id,
        .set = set,
        .event = count->key.event,
        .file = count->file,
        .function = count->function,
        .address = count->function_address,
        .place = places[count->key.kind],
        .count = count->count,
    };

    if (ticks.place != TICK_OWN)
        ticks.module = count->part ? count->part : snapshot_output_module(view->output, count->key.table);
    /* A block's index means nothing if the recording lacks its module. */
    if (ticks.module && ticks.place != TICK_OTHER)
        ticks.block = count->part ? 0 : count->key.index;
    else if (ticks.place == TICK_TWIN || ticks.place == TICK_DORMANT)
        ticks.place = TICK_OTHER;
    recording_add_ticks(view->output->writer, &ticks);
}

/*
 * A thread that was already in a loop without a check when the recording began runs on in the dormant body.
 * No counter shows that, but its ticks do.
 */
static bool should_have_counted(const struct arena_view *view, const struct ebpf_key *key)
{
    const struct control_request *request = view->output->request;

    if (key->kind != EBPF_TICK_DORMANT || key->event || key->address == DORMANT_UNASKED)
        return false;
    if (arena_view_has_context(view, key->set))
        return !request->in_bursts && request->every <= 1 && arena_view_counts_set(view, key->set);
    return key->address == DORMANT_ASKED_IN_REGION || arena_view_would_count_whole(view);
}

static void add_probe_hits(struct set_row *set, const struct ebpf_count *count)
{
    if (!set->probe_latencies)
        set->probe_latencies = g_new0(__u64, HISTOGRAM_BUCKETS);
    if (count->key.kind == EBPF_ENTRY)
        set->probe_entries += count->count;
    else
        set->probe_latencies[count->key.index] += count->count;
}

uint64_t ebpf_copier_run(struct process_rows *rows, const struct arena_view *view, const GArray *counts)
{
    g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
    uint64_t missed_ticks = 0;
    GHashTableIter iterator;
    struct set_row *set;

    for (guint i = 0; i < counts->len; i++) {
        const struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);
        uint32_t slot = count->key.set;

        set = arena_view_has_context(view, slot) ? process_rows_need_set(rows, view, slot) : NULL;
        if (count->key.kind < EBPF_ENTRY) {
            missed_ticks += should_have_counted(view, &count->key) ? count->count : 0;
            add_ticks(view, set ? set->record.id : 0, count);
        } else if (set) {
            add_probe_hits(set, count);
            g_hash_table_add(probed, set);
        }
    }
    g_hash_table_iter_init(&iterator, probed);
    while (g_hash_table_iter_next(&iterator, (void **)&set, NULL))
        recording_put_probes(view->output->writer, set->record.id, set->probe_entries, set->probe_latencies);
    return missed_ticks;
}
