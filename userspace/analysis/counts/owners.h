/* Sorts a recording's sets by the region, thread and process that they count towards, and times the regions.
 */
#pragma once

#include "analysis/counts/grouping.h"
#include "analysis/counts/tick_use.h"
#include "analysis/table/keyed_list.h"
#include "layout/region.h"

#define WHOLE_PROCESS_REGION "(all)"

struct percentiles {
    bool known;
    uint64_t p50_ns;
    uint64_t p99_ns;
};

/* What the grouping leaves out is NULL. */
struct owner {
    struct key key;
    uint64_t region; /* REGION_NONE stands for the whole process */
    const char *region_name;
    const struct owner *outer; /* in a grouping of chains */
    const struct thread *thread;
    const struct recording_process *process;
    const char *host;
    uint64_t *events; /* occurrences of each of the recording's */
    /* If only a sample was counted: */
    bool estimated;
    bool reached; /* some entry was sampled */
    double reached_cycles;
    double unreached_cycles; /* in executions that nothing stands for */
    /* With a region: */
    GPtrArray *sets; /* those whose innermost region it is */
    uint64_t entries;
    uint64_t probed_entries;
    uint64_t cycles;
    uint64_t self_cycles;
    uint64_t time_ns;
    uint64_t self_time_ns;
    struct percentiles latency;
    struct percentiles probed_latency;
    bool inherited;
    bool open_at_start;
    bool open_at_end;
};

/* Sets that count towards the same scopes, so that their counts can be summed before they meet the mix. */
struct owner_chain {
    struct key key;
    struct owner *owner; /* the innermost; NULL if the sets' counters are ignored */
    struct owner_chain *outer;
    GPtrArray *sets;
    bool active;  /* deserves a row even if it moved nothing */
    bool spoiled; /* some of what its sets did was lost */
};

typedef struct owners {
    const struct recording *recording;
    const struct grouping *grouping;
    struct keyed_list owners;
    struct keyed_list chains;
    struct owner_chain **chain_of_set;
    GHashTable *region_names;
    GHashTable *spoiled_processes;
    bool all_spoiled;
    bool is_incomplete; /* some counts are in no row */
} Owners;

static inline bool owners_lost_counts(const struct owners *owners)
{
    return owners->all_spoiled || owners->is_incomplete || g_hash_table_size(owners->spoiled_processes);
}

struct owners *owners_new(const struct recording *recording, const struct grouping *grouping);
void owners_free(struct owners *owners);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Owners, owners_free)

const char *owners_region_name(const struct owners *owners, uint64_t region);

/* NULL if no row takes them. */
struct owner_chain *owners_chain_of_ticks(struct owners *owners, const struct ticks *ticks);

/* Adds a region's histograms to HISTOGRAM_BUCKETS `buckets`. Returns how many executions that was. */
uint64_t owner_sum_latencies(const struct owner *owner, bool probed, uint64_t *buckets);

/* 0 if `hz` is. */
uint64_t to_nanoseconds(uint64_t cycles, uint64_t hz);
