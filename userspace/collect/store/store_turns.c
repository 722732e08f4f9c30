/*
 * Gives each process its turn at the store (collect/limits/budget.h). A process that has left is let go once
 * a whole snapshot has been taken since. Until then, or while one of its modules is being read, it waits for
 * later rounds.
 */
#include "collect/snapshot/history.h"
#include "collect/snapshot/resolver.h"
#include "collect/store/store_parts.h"

/* Threads leave the twin at their next check. Counters that stay the same over a pause are taken as still. */
#define SETTLE_PAUSE_MS 20
#define SETTLE_LIMIT (500 * NS_PER_MS)
/* A process whose counters take longer to compare has ticks of its own, and does not space out the others'.
 */
#define SLOW_TICK (50 * NS_PER_MS)

static struct history *begin_turn(struct store *store, const struct process_state *process,
                                  enum budget_purpose purpose)
{
    struct history *history = store_history(store, process);

    store->size_before_turn = recording_size(store->ledger.writer);
    resolver_charge(store->ledger.resolver, &history->budget);
    budget_begin_turn(&history->budget, purpose, process->arena, store->turn_ns);
    return history;
}

static uint64_t end_turn(struct store *store, struct history *history)
{
    uint64_t size = recording_size(store->ledger.writer);

    return budget_end_turn(&history->budget, size - MIN(size, store->size_before_turn));
}

bool store_cut(struct store *store, const struct process_state *process, bool is_tick, bool is_last,
               uint64_t *cost_ns)
{
    struct history *history = begin_turn(store, process, BUDGET_INTERVALS);
    bool is_own_tick = is_tick && now_ns() >= history->next_tick_ns;
    bool has_rings = snapshot_cut(&store->ledger, history, process, is_own_tick, is_last);
    uint64_t taken_ns = end_turn(store, history);

    if (taken_ns < SLOW_TICK)
        *cost_ns += taken_ns;
    else if (is_own_tick)
        history->next_tick_ns = now_ns() + cut_rate_affordable(&store->cut_rate, taken_ns);
    return has_rings;
}

void store_snapshot(struct store *store, const struct process_state *process, const GArray *counts)
{
    struct history *history = begin_turn(store, process, BUDGET_COUNTS);

    snapshot_take(&store->ledger, history, process, counts);
    end_turn(store, history);
}

static bool is_restless(const struct store *store, const struct process_state *process)
{
    const struct history *history = store_history(store, process);

    return process->still_running && process->arena >= 0 && !history->is_partial && !history->limit &&
           (history->has_changed || history->last_snapshots < 2);
}

static unsigned count_restless(const struct store *store, const GArray *departures)
{
    unsigned count = 0;

    for (guint i = 0; i < departures->len; i++)
        count += is_restless(store, &g_array_index(departures, struct process_state, i));
    return count;
}

void store_settle(struct store *store, const GArray *departures)
{
    uint64_t deadline = now_ns() + SETTLE_LIMIT;

    while (count_restless(store, departures) && now_ns() < deadline) {
        sleep_ms(SETTLE_PAUSE_MS);
        for (guint i = 0; i < departures->len; i++) {
            const struct process_state *process = &g_array_index(departures, struct process_state, i);

            if (is_restless(store, process))
                store_snapshot(store, process, NULL);
        }
    }
    loss_counts_add(store->ledger.loss_counts, LOSS_UNSETTLED, NULL, count_restless(store, departures));
}

void store_keep_waiting(struct store *store, GArray *departures, bool after_turns)
{
    guint kept = 0;

    for (guint i = 0; i < departures->len; i++) {
        struct process_state process = g_array_index(departures, struct process_state, i);

        if (after_turns ? store_history(store, &process)->is_partial
                        : stored_modules_hold_up(&store->modules, &process))
            g_array_append_val(store->waiting, process);
        else
            g_array_index(departures, struct process_state, kept++) = process;
    }
    g_array_set_size(departures, kept);
}
