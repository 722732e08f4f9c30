/* What has been written about one process. snapshot.h has its functions. */
#pragma once

#include "collect/snapshot_parts.h"

struct set_history {
    struct recording_set row;
    uint64_t stats_digest;
    uint64_t probe_entries;
    __u64 *probe_latencies; /* NULL until a probe fires */
};

struct thread_history {
    uint32_t id;
    uint32_t sharers;
    struct roster_entry seen;
};

struct history {
    GHashTable *sets;    /* by slot */
    GHashTable *threads; /* by owner */
    GHashTable *digests; /* of counters, by slot and module */
    struct cutter *cutter;
    struct transfers *transfers;
    struct baseline *baseline; /* NULL without rotation */
    GHashTable *open_at_cut; /* the slots whose regions were open as the last file ended; NULL in the first */
    bool is_running;         /* its counters changed between the last two snapshots */
    bool ran_at_cut;
    uint32_t names; /* of the arena's, those that are in the recording */
    bool armed;
    bool whole;
    const char *trouble;
};
