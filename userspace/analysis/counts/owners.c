#include "analysis/counts/owners.h"

#include "base/units.h"
#include "recording/losses.h"
#include "recording/sparse.h"

#include <inttypes.h>
#include <string.h>

static void free_owner(void *data)
{
    struct owner *owner = data;

    g_ptr_array_unref(owner->sets);
    g_free(owner->events);
    g_free(owner);
}

static void free_chain(void *data)
{
    struct owner_chain *chain = data;

    g_ptr_array_unref(chain->sets);
    g_free(chain);
}

static void index_region_names(struct owners *owners)
{
    for (guint i = 0; i < owners->recording->modules->len; i++) {
        const struct module *module = owners->recording->modules->pdata[i];

        for (uint32_t j = 0; module->notes && j < module->notes->marker_count; j++) {
            const struct marker *marker = &module->notes->markers[j];

            g_hash_table_insert(owners->region_names, (void *)&marker->hash, (void *)marker->region);
        }
    }
}

const char *owners_region_name(const struct owners *owners, uint64_t region)
{
    static const char *const known[] = {REGION_NAMED_AT_RUN_TIME, REGION_TOO_MANY_NAMES};

    if (region == REGION_NONE)
        return WHOLE_PROCESS_REGION;

    const char *name = g_hash_table_lookup(owners->region_names, &region);
    if (name || (name = g_hash_table_lookup(owners->recording->names, GSIZE_TO_POINTER(region))))
        return name;
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (region == region_hash(known[i], strlen(known[i])))
            return known[i];
    }

    g_autofree char *number = g_strdup_printf("(region %016" PRIx64 ")", region);
    return g_string_chunk_insert_const(owners->recording->strings, number);
}

static void find_spoiled(struct owners *owners)
{
    const struct recording *recording = owners->recording;
    const bool *by = owners->grouping->by;

    owners->all_spoiled = !recording->finished;
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct recording_loss *loss = recording->losses->pdata[i];

        if (!loss_spoils_counts(loss->name))
            continue;
        if (g_str_equal(loss->name, LOSS_DAMAGED)) {
            /*
             * It is not known which regions and functions the damaged rows were about. Only rows by process
             * or by thread can be shown to be unaffected.
             */
            owners->all_spoiled |= !by[BY_PROCESS] && !by[BY_THREAD];
            owners->is_incomplete = true;
        } else {
            owners->all_spoiled |= !loss->process;
        }
        if (loss->process)
            g_hash_table_add(owners->spoiled_processes, (void *)loss->process);
    }
}

/* Finds or makes the owner, ignoring the arguments that the grouping does not need. */
static struct owner *get_owner(struct owners *owners, uint64_t region, const struct owner *outer,
                               const struct thread *thread, const struct recording_process *process)
{
    const bool *by = owners->grouping->by;
    const char *host =
        by[BY_THREAD] || by[BY_PROCESS] || by[BY_HOST] ? recording_host(owners->recording, process) : NULL;

    outer = owners->grouping->of_chains ? outer : NULL;
    thread = by[BY_THREAD] ? thread : NULL;
    process = by[BY_THREAD] || by[BY_PROCESS] ? process : NULL;

    uintptr_t process_or_host = process ? (uintptr_t)process : (uintptr_t)host;
    struct owner *owner =
        keyed_list_get(&owners->owners, KEY(region, (uintptr_t)thread, process_or_host, (uintptr_t)outer));
    if (!owner->sets) {
        owner->sets = g_ptr_array_new();
        owner->events = g_new0(uint64_t, owners->recording->events->len);
        owner->region = region;
        owner->region_name = by[BY_REGION] ? owners_region_name(owners, region) : NULL;
        owner->outer = outer;
        owner->thread = thread;
        owner->process = process;
        owner->host = host;
    }
    return owner;
}

static struct owner_chain *get_chain(struct owners *owners, struct owner *owner, struct owner_chain *outer,
                                     const struct recording_process *process)
{
    bool spoiled = owners->all_spoiled || g_hash_table_contains(owners->spoiled_processes, process);
    struct owner_chain *chain =
        keyed_list_get(&owners->chains, KEY((uintptr_t)owner, (uintptr_t)outer, spoiled));

    if (!chain->sets) {
        chain->sets = g_ptr_array_new();
        chain->owner = owner;
        chain->outer = outer && outer->owner ? outer : NULL;
        chain->spoiled = spoiled;
    }
    return chain;
}

/* Returns the chain for what a process did in no known thread or region, or NULL if no row can take that. */
static struct owner_chain *chain_of_process(struct owners *owners, const struct recording_process *process)
{
    const bool *by = owners->grouping->by;

    if (by[BY_THREAD] || (by[BY_REGION] && !process->whole))
        return NULL;
    return get_chain(owners, get_owner(owners, REGION_NONE, NULL, NULL, process), NULL, process);
}

struct owner_chain *owners_chain_of_ticks(struct owners *owners, const struct ticks *ticks)
{
    if (!ticks_are_covered(ticks))
        return NULL;
    return ticks->set ? owners->chain_of_set[ticks->set->index] : chain_of_process(owners, ticks->process);
}

static void add_process(struct owners *owners, const struct recording_process *process)
{
    struct owner_chain *chain = chain_of_process(owners, process);

    if (chain) {
        chain->active = true;
        chain->has_other_code |= process->whole && recording_is_annotated_only(owners->recording);
        chain->owner->time_ns += process->counted_ns;
    }
}

/*
 * A thread that only inherited a region runs beside the thread that entered it, so its time is not added to
 * the region's.
 */
static bool spends_time_of_region(const struct set *set)
{
    return !set->record.inherited || set->record.entries;
}

static void add_timing(const struct owners *owners, const struct set *set)
{
    struct owner *owner = owners->chain_of_set[set->index]->owner;
    uint64_t cycles = set_cycles(set);

    g_ptr_array_add(owner->sets, (void *)set);
    owner->entries += set->record.entries;
    owner->probed_entries += set->probed_entries;
    owner->self_cycles += spends_time_of_region(set) ? cycles : 0;
    owner->inherited |= set->record.inherited;
    owner->open_at_start |= set->record.open_at_start;
    owner->open_at_end |= set->record.open_at_end;
    for (; set->parent; set = set->parent) {
        if (spends_time_of_region(set))
            owners->chain_of_set[set->index]->owner->cycles += cycles;
    }
}

/*
 * A process and a thread start in the C library, and so does a forked child. A thread may also have been
 * there when a collector attached.
 */
static bool may_begin_in_other_code(const struct set *set)
{
    return !set->parent || set->record.inherited || set->record.open_at_start || !set->record.entries;
}

/* A set's parent comes before it in the recording, so the parent's chain is already known. */
static void add_set(struct owners *owners, const struct set *set)
{
    bool by_region = owners->grouping->by[BY_REGION];
    const struct recording_process *process = set->thread->process;
    struct owner_chain *outer = by_region && set->parent ? owners->chain_of_set[set->parent->index] : NULL;
    struct owner *owner = NULL;

    if (set_is_counted(set))
        owner = get_owner(owners, by_region ? set->record.region : REGION_NONE, outer ? outer->owner : NULL,
                          set->thread, process);

    struct owner_chain *chain = get_chain(owners, owner, outer, process);
    owners->chain_of_set[set->index] = chain;
    if (!owner)
        return;
    g_ptr_array_add(chain->sets, (void *)set);
    chain->active |= set->record.entries || set_cycles(set) || set->probed_entries;
    chain->has_other_code |= recording_is_annotated_only(owners->recording) && may_begin_in_other_code(set);
    if (set->parent)
        add_timing(owners, set);
    else if (owner->thread)
        owner->time_ns = process->counted_ns;
}

bool any_process_is_whole(const struct recording *recording)
{
    for (guint i = 0; i < recording->processes->len; i++) {
        if (((const struct recording_process *)recording->processes->pdata[i])->whole)
            return true;
    }
    return false;
}

uint64_t to_nanoseconds(uint64_t cycles, uint64_t hz)
{
    return hz ? (uint64_t)((unsigned __int128)cycles * NS_PER_SECOND / hz) : 0;
}

/* Uses the nearest-rank method, and returns the middle of the bucket that has that rank. */
static uint64_t percentile(const uint64_t *buckets, uint64_t total, unsigned percent)
{
    uint64_t rank = (uint64_t)(((unsigned __int128)total * percent + 99) / 100);
    uint32_t bucket = 0;

    for (uint64_t seen = buckets[0]; seen < rank && bucket + 1 < HISTOGRAM_BUCKETS;)
        seen += buckets[++bucket];
    return histogram_middle(bucket);
}

uint64_t owner_sum_latencies(const struct owner *owner, bool probed, uint64_t *buckets)
{
    uint64_t total = 0;

    for (guint i = 0; i < owner->sets->len; i++) {
        const struct set *set = owner->sets->pdata[i];
        GBytes *histogram = probed ? set->probed_latencies : set->latencies;

        if (!histogram)
            continue;
        for (struct sparse_reader reader = sparse_start(histogram, HISTOGRAM_BUCKETS);
             sparse_next(&reader);) {
            buckets[reader.index] += reader.value;
            total += reader.value;
        }
    }
    return total;
}

static struct percentiles find_percentiles(const struct owner *owner, bool probed, uint64_t hz)
{
    uint64_t buckets[HISTOGRAM_BUCKETS] = {0};
    uint64_t total = owner_sum_latencies(owner, probed, buckets);

    if (total == 0 || hz == 0)
        return (struct percentiles){0};
    return (struct percentiles){true, to_nanoseconds(percentile(buckets, total, 50), hz),
                                to_nanoseconds(percentile(buckets, total, 99), hz)};
}

static void finish_timing(struct owner *owner, uint64_t tsc_hz)
{
    if (owner->region == REGION_NONE)
        return;
    owner->time_ns = to_nanoseconds(owner->cycles, tsc_hz);
    owner->self_time_ns = to_nanoseconds(owner->self_cycles, tsc_hz);
    owner->probed_latency = find_percentiles(owner, true, NS_PER_SECOND);
    owner->latency = find_percentiles(owner, false, tsc_hz);
    /*
     * The middle of a bucket can lie above the only execution in it, and no execution is longer than the
     * total.
     */
    owner->latency.p50_ns = MIN(owner->latency.p50_ns, owner->time_ns);
    owner->latency.p99_ns = MIN(owner->latency.p99_ns, owner->time_ns);
}

struct owners *owners_new(const struct recording *recording, const struct grouping *grouping)
{
    struct owners *owners = g_new(struct owners, 1);

    *owners = (struct owners){
        .recording = recording,
        .grouping = grouping,
        .owners = keyed_list_new(sizeof(struct owner), free_owner),
        .chains = keyed_list_new(sizeof(struct owner_chain), free_chain),
        .chain_of_set = g_new0(struct owner_chain *, recording->sets->len),
        .region_names = g_hash_table_new(g_int64_hash, g_int64_equal),
        .spoiled_processes = g_hash_table_new(NULL, NULL),
    };
    index_region_names(owners);
    find_spoiled(owners);
    for (guint i = 0; i < recording->processes->len; i++)
        add_process(owners, recording->processes->pdata[i]);
    for (guint i = 0; i < recording->sets->len; i++)
        add_set(owners, recording->sets->pdata[i]);
    for (guint i = 0; i < owners->owners.items->len; i++)
        finish_timing(owners->owners.items->pdata[i], recording->info.tsc_hz);
    return owners;
}

void owners_free(struct owners *owners)
{
    if (!owners)
        return;
    keyed_list_clear(&owners->owners);
    keyed_list_clear(&owners->chains);
    g_free(owners->chain_of_set);
    g_hash_table_unref(owners->region_names);
    g_hash_table_unref(owners->spoiled_processes);
    g_free(owners);
}
