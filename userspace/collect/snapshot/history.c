#include "collect/snapshot/history.h"

#include "collect/snapshot/pieces.h"
#include "collect/snapshot/transfers.h"

/* Of a hash table, with its spare room. */
#define ENTRY_BYTES UINT64_C(48)

static void set_history_free(void *set)
{
    g_free(((struct set_history *)set)->probe_latencies);
    g_free(set);
}

struct history *history_new(bool rotates)
{
    struct history *history = g_new0(struct history, 1);

    history->sets = g_hash_table_new_full(NULL, NULL, NULL, set_history_free);
    history->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    history->digests = g_hash_table_new(NULL, NULL);
    history->delta_builder = delta_builder_new();
    history->transfers = transfers_new();
    history->baseline = rotates ? baseline_new() : NULL;
    return history;
}

void history_free(struct history *history)
{
    g_hash_table_unref(history->sets);
    g_hash_table_unref(history->threads);
    g_hash_table_unref(history->digests);
    delta_builder_free(history->delta_builder);
    transfers_free(history->transfers);
    baseline_free(history->baseline);
    g_clear_pointer(&history->open_at_cut, g_hash_table_unref);
    g_free(history);
}

uint64_t history_memory(const struct history *history)
{
    return g_hash_table_size(history->sets) * (ENTRY_BYTES + sizeof(struct set_history)) +
           g_hash_table_size(history->digests) * ENTRY_BYTES + baseline_memory(history->baseline);
}

bool history_note_leaving(struct history *history)
{
    if (history->budget.is_leaving)
        return false;
    history->budget.is_leaving = true;
    history->is_partial = false;
    return true;
}

bool history_was_armed(const struct history *history)
{
    return history->armed;
}

uint32_t history_thread(const struct history *history, uint32_t owner)
{
    const struct thread_history *known = g_hash_table_lookup(history->threads, GUINT_TO_POINTER(owner));

    return known ? known->id : 0;
}

const char *history_trouble(const struct history *history)
{
    return history->trouble;
}

void history_note_cut(const struct history *history, struct ledger *ledger, uint32_t process)
{
    recording_put_loss(ledger->writer, process, LOSS_CUT, NULL,
                       history->ran_at_cut + (history->is_running || history->is_partial));
}

static void note_if_open(void *slot, void *set, void *open)
{
    if (((const struct set_history *)set)->row.open_at_end)
        g_hash_table_add(open, slot);
}

/* The digests stay, since counters that do not change again have nothing for the next file. */
void history_restart(struct history *history)
{
    g_clear_pointer(&history->open_at_cut, g_hash_table_unref);
    history->open_at_cut = g_hash_table_new(NULL, NULL);
    g_hash_table_foreach(history->sets, note_if_open, history->open_at_cut);
    g_hash_table_remove_all(history->sets);
    g_hash_table_remove_all(history->threads);
    history->names = 0;
    history->missed_ticks = 0;
    history->ran_at_cut = history->is_running || history->is_partial;
    history->budget.written_bytes = 0;
    baseline_advance(history->baseline);
    delta_builder_restart(history->delta_builder);
    transfers_restart(history->transfers);
}
