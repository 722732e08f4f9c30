#include "collect/store/pending_counts.h"

#include "collect/snapshot/process_state.h"

struct pending_counts {
    struct ebpf *ebpf;
    GHashTable *by_process; /* arrays of struct ebpf_count, by process_state.id */
    GArray *deferred;
};

static GArray *new_counts(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct ebpf_count));
}

struct pending_counts *pending_counts_new(struct ebpf *ebpf)
{
    struct pending_counts pending = {
        .ebpf = ebpf,
        .by_process = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .deferred = new_counts(),
    };

    return g_memdup2(&pending, sizeof(pending));
}

void pending_counts_free(struct pending_counts *pending)
{
    g_hash_table_unref(pending->by_process);
    g_array_unref(pending->deferred);
    g_free(pending);
}

static GArray *counts_of(struct pending_counts *pending, uint32_t process)
{
    GArray *counts = g_hash_table_lookup(pending->by_process, GUINT_TO_POINTER(process));

    if (!counts) {
        counts = new_counts();
        g_hash_table_insert(pending->by_process, GUINT_TO_POINTER(process), counts);
    }
    return counts;
}

void pending_counts_fetch(struct pending_counts *pending, uint32_t process_count, uint32_t file_count)
{
    g_autoptr(GArray) counts = pending->deferred;

    pending->deferred = new_counts();
    g_hash_table_remove_all(pending->by_process);
    if (pending->ebpf)
        ebpf_take_counts(pending->ebpf, counts);
    for (guint i = 0; i < counts->len; i++) {
        const struct ebpf_count *count = &g_array_index(counts, struct ebpf_count, i);
        bool is_too_new = count->key.process > process_count || count->key.table > file_count;

        g_array_append_vals(is_too_new ? pending->deferred : counts_of(pending, count->key.process), count,
                            1);
    }
}

GArray *pending_counts_take(struct pending_counts *pending, uint32_t process)
{
    void *counts = NULL;

    g_hash_table_steal_extended(pending->by_process, GUINT_TO_POINTER(process), NULL, &counts);
    return counts;
}

void pending_counts_defer(struct pending_counts *pending, const struct ebpf_count *counts, unsigned length)
{
    g_array_append_vals(pending->deferred, counts, length);
}

void pending_counts_defer_processes(struct pending_counts *pending, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        g_autoptr(GArray) counts =
            pending_counts_take(pending, g_array_index(processes, struct process_state, i).id);

        if (counts)
            pending_counts_defer(pending, (const void *)counts->data, counts->len);
    }
}
