#include "collect/snapshot/transfer_copier.h"

#include "collect/arena/arena_file.h"
#include "collect/snapshot/address_resolver.h"

/* The budget is checked before each so many. */
#define PAIRS_AT_ONCE 4096

/* What has been written about one struct transfer_pair. */
struct transfer_row {
    struct recording_transfer record; /* its `id` is 0 until the current file has it */
    uint64_t resolved_target;         /* the address that `record` describes, or 0 to resolve it again */
    /* What earlier files hold: */
    uint64_t earlier_count;
    uint64_t earlier_repeats;
};

struct transfer_copier {
    struct process_rows *rows;
    struct process_budget *budget;
    /* For the slot of each table, a GArray with a struct transfer_row for each of its pairs. */
    GHashTable *tables;
    size_t pair_count; /* in all those arrays */
    uint32_t next_thread;
};

struct transfer_copier *transfer_copier_new(struct process_rows *rows, struct process_budget *budget)
{
    struct transfer_copier copier = {
        .rows = rows,
        .budget = budget,
        .tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };

    return g_memdup2(&copier, sizeof(copier));
}

void transfer_copier_free(struct transfer_copier *copier)
{
    g_hash_table_unref(copier->tables);
    g_free(copier);
}

static void move_counts_to_earlier(void *slot G_GNUC_UNUSED, void *table, void *data G_GNUC_UNUSED)
{
    GArray *rows = table;

    for (guint i = 0; i < rows->len; i++) {
        struct transfer_row *row = &g_array_index(rows, struct transfer_row, i);

        *row = (struct transfer_row){.earlier_count = row->earlier_count + row->record.count,
                                     .earlier_repeats = row->earlier_repeats + row->record.repeats};
    }
}

void transfer_copier_begin_file(struct transfer_copier *copier)
{
    g_hash_table_foreach(copier->tables, move_counts_to_earlier, NULL);
}

static void put_loss(const struct arena_view *view, const char *cause)
{
    recording_put_loss(view->output->writer, view->process->id, LOSS_SOME_TARGETS, cause, 1);
}

/*
 * Fills in the set, module and site. A pair whose module or set is newer than the view is left for the next
 * one.
 */
static bool find_site(struct transfer_copier *copier, const struct arena_view *view,
                      const struct transfer_pair *pair, struct recording_transfer *record, bool *is_return)
{
    const struct module_file *file = arena_view_module_file(view, pair->module);

    record->module = arena_view_module_number(view, pair->module);
    if (!record->module || !arena_view_counts_set(view, pair->set))
        return false;
    uint64_t return_address = image_module(file->image)->control + (uint64_t)(int64_t)pair->site;
    if (!address_resolver_find_site(file, return_address, record, is_return)) {
        put_loss(view, "its table of targets was overwritten");
        return false;
    }
    record->set = process_rows_need_set(copier->rows, view, pair->set)->record.id;
    return true;
}

static void copy_pair(struct transfer_copier *copier, const struct arena_view *view,
                      const struct transfer_pair *pair, struct transfer_row *row)
{
    struct snapshot_output *output = view->output;
    bool is_resolved = row->resolved_target && row->resolved_target == pair->target;
    uint64_t total = pair->counts[0] + pair->counts[1];
    uint64_t count = total - MIN(total, row->earlier_count);
    uint64_t repeats = MIN(pair->counts[1] - MIN(pair->counts[1], row->earlier_repeats), count);

    if (!count || (is_resolved && row->record.count == count && row->record.repeats == repeats))
        return;
    if (!is_resolved) {
        struct recording_transfer record = {0};
        bool is_return = false;

        if (!find_site(copier, view, pair, &record, &is_return))
            return;
        is_resolved = address_resolver_find_target(output->resolver, output->module_numbers,
                                                   view->process->code, pair, is_return, &record);
        record.id = row->record.id ? row->record.id : ++output->transfers;
        row->record = record;
        row->resolved_target = is_resolved ? pair->target : 0;
    }
    row->record.count = count;
    row->record.repeats = repeats;
    recording_put_transfer(output->writer, &row->record);
}

/* Returns the rows of the table in `slot`, of which there are then at least `count`. */
static GArray *need_rows(struct transfer_copier *copier, uint32_t slot, size_t count)
{
    GArray *rows = g_hash_table_lookup(copier->tables, GUINT_TO_POINTER(slot));

    if (!rows) {
        rows = g_array_new(FALSE, TRUE, sizeof(struct transfer_row));
        g_hash_table_insert(copier->tables, GUINT_TO_POINTER(slot), rows);
    }
    if (count <= rows->len)
        return rows;
    copier->pair_count += count - rows->len;
    return g_array_set_size(rows, (guint)count);
}

/* Returns the limit that was passed, or NULL. */
static const char *copy_table(struct transfer_copier *copier, const struct arena_view *view, uint32_t slot)
{
    int arena = view->process->arena;
    uint64_t start = arena_view_slot_offset(view, slot);
    uint64_t count = 0;

    arena_read(arena, start + offsetof(struct transfer_table, pair_count), &count, sizeof(count));
    count = MIN(count, TRANSFER_MAX_PAIRS);
    for (uint64_t first = 0; first < count; first += PAIRS_AT_ONCE) {
        size_t some = MIN(count - first, PAIRS_AT_ONCE);
        const char *limit = budget_check(copier->budget, copier->pair_count * sizeof(struct transfer_row));

        if (limit)
            return limit;
        GArray *rows = need_rows(copier, slot, first + some);
        g_autofree struct transfer_pair *pairs =
            arena_read_table(arena, start + offsetof(struct transfer_table, pairs) + first * sizeof(*pairs),
                             some, sizeof(*pairs));
        for (size_t i = 0; i < some; i++)
            copy_pair(copier, view, &pairs[i], &g_array_index(rows, struct transfer_row, first + i));
    }
    return NULL;
}

void transfer_copier_rewind(struct transfer_copier *copier)
{
    copier->next_thread = 0;
}

bool transfer_copier_run(struct transfer_copier *copier, const struct arena_view *view)
{
    budget_change_purpose(copier->budget, BUDGET_TARGETS);
    while (copier->next_thread < view->header.thread_count) {
        uint32_t slot = view->threads[copier->next_thread++].transfers;

        if (!slot || slot >= ARENA_MAX_SLOTS)
            continue;
        const char *limit = copy_table(copier, view, slot);
        /* Past a limit the other tables are given up, so the snapshot is as complete as it will get. */
        if (limit) {
            put_loss(view, limit);
            return true;
        }
        if (budget_slice_is_over(copier->budget))
            return false;
    }
    return true;
}
