/*
 * Decides which rows each set of a recording counts towards, and times the regions.
 *
 * A row's *owner* is who ran its code: a region, a thread, a process, a host, or the combination of those
 * that the grouping names. A region includes the regions inside it. So by region, a set that had `outer` and
 * then `inner` open counts towards two owners, which form its *owner chain*: inner, then outer. If the whole
 * process was counted, the chain goes on to an owner for that. In other groupings a chain has one owner.
 *
 * Many sets have the same chain, such as those of all threads in a grouping by region alone. The join adds up
 * their counters before it does anything else with them.
 */
#pragma once

#include "analysis/counts/grouping.h"
#include "analysis/counts/tick_use.h"
#include "analysis/table/keyed_list.h"
#include "layout/region.h"

/* The name under which all that a process ran is shown among its regions. */
#define WHOLE_PROCESS_REGION "(all)"

/* Percentiles of the lengths of a region's executions. */
struct percentiles {
    bool known;
    uint64_t p50_ns;
    uint64_t p99_ns;
};

/* Who ran the code of a row. The pointers that the grouping does not need are NULL. */
struct owner {
    struct key key;
    uint64_t region; /* REGION_NONE stands for the whole process */
    const char *region_name;
    const struct owner *outer; /* the enclosing region, only if the grouping is `of_chains` */
    const struct thread *thread;
    const struct recording_process *process;
    const char *host;
    uint64_t *events; /* how often each of the recording's perf events occurred */
    /* sample_weights.h sets these, if only a sample was counted: */
    bool estimated;          /* some of what it ran was not counted */
    bool reached;            /* some entry was sampled */
    double reached_cycles;   /* in sets that were counted, or that a sample stands for */
    double unreached_cycles; /* in sets that nothing stands for */
    /* These are for a region. Any owner of a whole process or thread has `time_ns` too. */
    GPtrArray *sets; /* the sets whose innermost region it is */
    uint64_t entries;
    uint64_t probed_entries; /* as the probes saw them, in the kernel */
    uint64_t cycles;         /* with the regions inside it */
    uint64_t self_cycles;    /* without them */
    uint64_t time_ns;
    uint64_t self_time_ns;
    struct percentiles latency;
    struct percentiles probed_latency;
    bool inherited; /* this and the next two flags are true if they are true of any of its sets */
    bool open_at_start;
    bool open_at_end;
};

/* An owner, the chain of the owners around it, and the sets that count towards exactly those. */
struct owner_chain {
    struct key key;
    struct owner *owner; /* the innermost; NULL if the sets count towards nothing: see set_is_counted() */
    struct owner_chain *outer; /* NULL at the end */
    GPtrArray *sets;
    bool active;         /* it was entered or took time, so it gets a row even without counts */
    bool spoiled;        /* a loss affects the counts of its sets */
    bool has_other_code; /* some set began outside the annotated modules, and only those were counted */
};

typedef struct owners {
    const struct recording *recording;
    const struct grouping *grouping;
    struct keyed_list owners;          /* of struct owner */
    struct keyed_list chains;          /* of struct owner_chain */
    struct owner_chain **chain_of_set; /* by the set's index */
    GHashTable *region_names;          /* from the modules' markers, by hash */
    GHashTable *spoiled_processes;     /* those with a loss that affects counts */
    bool all_spoiled;                  /* such a loss may affect any process */
    bool is_incomplete;                /* some counts are in no row */
} Owners;

static inline bool owners_lost_counts(const struct owners *owners)
{
    return owners->all_spoiled || owners->is_incomplete || g_hash_table_size(owners->spoiled_processes);
}

struct owners *owners_new(const struct recording *recording, const struct grouping *grouping);
void owners_free(struct owners *owners);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Owners, owners_free)

/* Returns the name of the region with this hash, or a placeholder. It lasts as long as the recording. */
const char *owners_region_name(const struct owners *owners, uint64_t region);

/* Returns the chain that some ticks count towards, or NULL if they belong in no row. */
struct owner_chain *owners_chain_of_ticks(struct owners *owners, const struct ticks *ticks);

/*
 * Adds the histograms of the lengths of a region's executions to `buckets`, which has HISTOGRAM_BUCKETS
 * elements. Returns how many executions they held. The probes' histograms are in nanoseconds, and the
 * runtime's in cycles.
 */
uint64_t owner_sum_latencies(const struct owner *owner, bool probed, uint64_t *buckets);

/* Whether any process was counted outside its regions too. */
bool any_process_is_whole(const struct recording *recording);

/* Returns 0 if `hz` is 0, which means that it is not known. */
uint64_t to_nanoseconds(uint64_t cycles, uint64_t hz);
