/* What has been written about one process. snapshot.h has its functions. */
#pragma once

#include "collect/limits/budget.h"
#include "collect/snapshot/snapshot_parts.h"

struct set_history {
    struct recording_set row;
    uint64_t stats_digest;
    uint64_t probe_entries;
    __u64 *probe_latencies; /* NULL until a probe fires */
};

struct thread_history {
    uint32_t id;
    uint32_t sharers;
    struct thread_list_entry seen;
};

struct history {
    GHashTable *sets;    /* by slot */
    GHashTable *threads; /* by owner */
    GHashTable *digests; /* of counters, by slot and module */
    struct delta_builder *delta_builder;
    struct transfers *transfers;
    struct baseline *baseline; /* NULL without rotation */
    GHashTable *open_at_cut; /* the slots whose regions were open as the last file ended; NULL in the first */
    bool is_running;         /* its counters changed between the last two snapshots */
    bool ran_at_cut;
    uint64_t missed_ticks; /* in code that should have been counted */
    uint32_t names;        /* of the arena's, those that are in the recording */
    bool armed;
    bool whole;
    const char *trouble;

    struct process_budget budget;
    const char *limit;       /* the one that it has passed, after which its counters are not read */
    uint64_t next_tick_ns;   /* if its ticks are rarer than the others' */
    bool is_partial;         /* its turn ended within a snapshot, */
    uint32_t next_slot;      /* which goes on from here */
    uint32_t next_table;     /* and from this thread's transfers */
    bool has_changed;        /* some counter or statistic, in the latest snapshot */
    unsigned last_snapshots; /* the whole ones since it left */
};

/* About how much of the collector's memory it takes, without its intervals and targets. */
uint64_t history_memory(const struct history *history);
/* Once nothing more will be learnt about the process. Snapshots begin anew. False if that was known. */
bool history_note_leaving(struct history *history);
