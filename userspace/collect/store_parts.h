/* The store's own state, and what its three files offer each other. All of it is for the store's thread. */
#pragma once

#include "collect/rotation.h"
#include "collect/store.h"
#include "collect/stored_modules.h"

struct store {
    struct destination *destination;
    char *const *wanted_regions;
    const GPtrArray *events;
    struct tracer *tracer;
    struct drain *drain;
    GThreadPool *thread;

    GMutex lock; /* guards `busy`, `totals` and `failure` */
    GCond idle;
    bool busy;
    struct store_totals totals;
    GError *failure;

    struct ledger ledger;
    struct store_totals progress;
    struct cadence cadence;
    GHashTable *region_names;
    unsigned files_named;
    struct stored_modules modules;
    unsigned modules_measured; /* how many had been stored when the file was last measured */
    struct rotation rotation;
    GHashTable *histories; /* by process */
    GArray *early_counts;  /* about processes or modules that no round has brought yet */
};

bool store_write_round(struct store *store, const struct round *round, GError **error);
void store_take_last_hauls(struct store *store, const GArray *departures, bool stores);

bool store_open_when_needed(struct store *store, const struct round *round, GError **error);
bool store_commit(struct store *store, const struct round *round, bool rotates, GError **error);
bool store_check_size(struct store *store, GError **error);
bool store_rotate(struct store *store, const struct round *round, GError **error);
