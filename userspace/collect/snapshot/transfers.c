#include "collect/snapshot/transfers.h"

#include "collect/arena/arena_file.h"
#include "collect/snapshot/history.h"
#include "collect/snapshot/resolver.h"

/* Between looks at the budget. */
#define PAIRS_AT_ONCE 4096

struct kept_pair {
    struct recording_transfer row; /* its `id` is 0 until it has been put */
    uint64_t target;               /* as the pair had it when it was named, or 0 to name it again */
    /* What earlier files hold: */
    uint64_t earlier_count;
    uint64_t earlier_repeats;
};

struct transfers {
    GHashTable *tables; /* by slot: a GArray with a struct kept_pair for each pair */
    size_t pair_count;
};

struct transfers *transfers_new(void)
{
    struct transfers *transfers = g_new0(struct transfers, 1);

    transfers->tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return transfers;
}

void transfers_free(struct transfers *transfers)
{
    g_hash_table_unref(transfers->tables);
    g_free(transfers);
}

static void restart_table(void *slot G_GNUC_UNUSED, void *table, void *data G_GNUC_UNUSED)
{
    GArray *pairs = table;

    for (guint i = 0; i < pairs->len; i++) {
        struct kept_pair *kept = &g_array_index(pairs, struct kept_pair, i);

        *kept = (struct kept_pair){.earlier_count = kept->earlier_count + kept->row.count,
                                   .earlier_repeats = kept->earlier_repeats + kept->row.repeats};
    }
}

void transfers_restart(struct transfers *transfers)
{
    g_hash_table_foreach(transfers->tables, restart_table, NULL);
}

static void complain(const struct snapshot *snapshot, const char *cause)
{
    recording_put_loss(snapshot->ledger->writer, snapshot->process->id, LOSS_SOME_TARGETS, cause, 1);
}

/* A pair whose module or set is newer than the snapshot is left for the next. */
static bool find_site(struct snapshot *snapshot, const struct transfer_pair *pair,
                      struct recording_transfer *row, bool *is_return)
{
    const GPtrArray *files = snapshot->process->files;
    const struct module_file *file = pair->module < files->len ? files->pdata[pair->module] : NULL;

    row->module = file ? ledger_module(snapshot->ledger, file->number) : 0;
    if (!row->module || !snapshot_counts_set(snapshot, pair->set))
        return false;
    uint64_t caller = image_module(file->image)->control + (uint64_t)(int64_t)pair->site;
    if (!resolver_find_site(file, caller, row, is_return)) {
        complain(snapshot, "its table of targets was overwritten");
        return false;
    }
    row->set = snapshot_register_set(snapshot, pair->set);
    return true;
}

static void take_pair(struct snapshot *snapshot, const struct transfer_pair *pair, struct kept_pair *kept)
{
    struct ledger *ledger = snapshot->ledger;
    bool is_named = kept->target && kept->target == pair->target;
    uint64_t total = pair->counts[0] + pair->counts[1];
    uint64_t count = total - MIN(total, kept->earlier_count);
    uint64_t repeats = MIN(pair->counts[1] - MIN(pair->counts[1], kept->earlier_repeats), count);

    if (!count || (is_named && kept->row.count == count && kept->row.repeats == repeats))
        return;
    if (!is_named) {
        struct recording_transfer row = {0};
        bool is_return = false;

        if (!find_site(snapshot, pair, &row, &is_return))
            return;
        is_named = resolver_find_target(ledger->resolver, ledger->modules, snapshot->process->code, pair,
                                        is_return, &row);
        row.id = kept->row.id ? kept->row.id : ++ledger->transfers;
        kept->row = row;
        kept->target = is_named ? pair->target : 0;
    }
    kept->row.count = count;
    kept->row.repeats = repeats;
    recording_put_transfer(ledger->writer, &kept->row);
}

static GArray *kept_pairs(struct transfers *transfers, uint32_t slot, size_t count)
{
    GArray *kept = g_hash_table_lookup(transfers->tables, GUINT_TO_POINTER(slot));

    if (!kept) {
        kept = g_array_new(FALSE, TRUE, sizeof(struct kept_pair));
        g_hash_table_insert(transfers->tables, GUINT_TO_POINTER(slot), kept);
    }
    if (count <= kept->len)
        return kept;
    transfers->pair_count += count - kept->len;
    return g_array_set_size(kept, (guint)count);
}

/* Returns the limit that was passed, or NULL. */
static const char *take_table(struct transfers *transfers, struct snapshot *snapshot, uint32_t slot)
{
    int arena = snapshot->process->arena;
    uint64_t start = arena_slot_offset(snapshot->header.stride, slot);
    uint64_t count = 0;

    arena_read(arena, start + offsetof(struct transfer_table, pair_count), &count, sizeof(count));
    count = MIN(count, TRANSFER_MAX_PAIRS);
    for (uint64_t first = 0; first < count; first += PAIRS_AT_ONCE) {
        size_t some = MIN(count - first, PAIRS_AT_ONCE);
        const char *limit =
            budget_check(&snapshot->history->budget, transfers->pair_count * sizeof(struct kept_pair));

        if (limit)
            return limit;
        GArray *kept = kept_pairs(transfers, slot, first + some);
        g_autofree struct transfer_pair *pairs =
            arena_read_table(arena, start + offsetof(struct transfer_table, pairs) + first * sizeof(*pairs),
                             some, sizeof(*pairs));
        for (size_t i = 0; i < some; i++)
            take_pair(snapshot, &pairs[i], &g_array_index(kept, struct kept_pair, first + i));
    }
    return NULL;
}

bool transfers_take(struct transfers *transfers, struct snapshot *snapshot)
{
    struct history *history = snapshot->history;

    budget_change_purpose(&history->budget, BUDGET_TARGETS);
    while (history->next_table < snapshot->header.thread_count) {
        uint32_t slot = snapshot->threads[history->next_table++].transfers;

        if (!slot || slot >= ARENA_MAX_SLOTS)
            continue;
        const char *limit = take_table(transfers, snapshot, slot);
        if (limit) {
            complain(snapshot, limit);
            return true;
        }
        if (budget_turn_is_over(&history->budget))
            return false;
    }
    return true;
}
