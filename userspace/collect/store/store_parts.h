/* The store's own state, and what its files offer each other. All of it is for the store's thread. */
#pragma once

#include "collect/store/live_file.h"
#include "collect/store/rotation.h"
#include "collect/store/store.h"
#include "collect/store/stored_modules.h"

struct store {
    struct output_file *output_file;
    int *finished_file;
    char *const *wanted_regions;
    const GPtrArray *events;
    struct ebpf *ebpf;
    struct trace_queue *trace_queue;
    GThreadPool *thread;

    GMutex lock; /* guards `busy`, `totals` and `failure` */
    GCond idle;
    bool busy;
    struct store_totals totals;
    GError *failure;

    struct live_file live;
    struct ledger ledger;
    struct store_totals progress;
    struct cut_rate cut_rate;
    GHashTable *region_names;
    GHashTable *files_named; /* the module_files whose regions are among those */
    struct stored_modules modules;
    unsigned modules_measured; /* how many had been stored when the file was last measured */
    struct rotation rotation;
    GHashTable *histories; /* by process */
    GArray *early_counts;  /* about processes or modules that no round has brought yet */
    GArray *waiting;       /* the struct process_state of departures that need further rounds */
    uint64_t turn_ns;
    uint64_t size_before_turn;
};

static inline struct history *store_history(const struct store *store, const struct process_state *process)
{
    return g_hash_table_lookup(store->histories, GUINT_TO_POINTER(process->id));
}

/* How long a round waits for a module, from when its reading began. Most take a few milliseconds. */
static inline uint64_t store_patience(const struct store_round *round)
{
    return round->kind == ROUND_CUTTING ? 50 * NS_PER_MS : 500 * NS_PER_MS;
}

/* As snapshot_cut() and snapshot_take(), in a turn. `cost_ns` grows by the time that counts for the cadence.
 */
bool store_cut(struct store *store, const struct process_state *process, bool is_tick, bool is_last,
               uint64_t *cost_ns);
void store_snapshot(struct store *store, const struct process_state *process, const GArray *counts);
/* Reads those that are still running until their counters are still. */
void store_settle(struct store *store, const GArray *departures);
/* Moves to `waiting` those whose modules are being read, or after their turns, those that need another. */
void store_keep_waiting(struct store *store, GArray *departures, bool after_turns);

bool store_write_round(struct store *store, const struct store_round *round, GError **error);
void store_take_last_batches(struct store *store, const GArray *departures, bool stores);

bool store_open_when_needed(struct store *store, const struct store_round *round, GError **error);
bool store_commit(struct store *store, const struct store_round *round, bool rotates, GError **error);
bool store_check_size(struct store *store, GError **error);
bool store_rotate(struct store *store, const struct store_round *round, GError **error);
