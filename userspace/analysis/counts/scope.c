#include "analysis/counts/scope.h"

#include "base/units.h"
#include "recording/losses.h"
#include "recording/sparse.h"

#include <inttypes.h>
#include <string.h>

static void free_scope(void *data)
{
    struct scope *scope = data;

    g_ptr_array_unref(scope->sets);
    g_free(scope->events);
    g_free(scope);
}

static void free_batch(void *data)
{
    struct batch *batch = data;

    g_ptr_array_unref(batch->sets);
    g_free(batch);
}

static void index_region_names(struct scopes *scopes)
{
    for (guint i = 0; i < scopes->recording->modules->len; i++) {
        const struct module *module = scopes->recording->modules->pdata[i];

        for (uint32_t j = 0; module->notes && j < module->notes->marker_count; j++) {
            const struct marker *marker = &module->notes->markers[j];

            g_hash_table_insert(scopes->region_names, (void *)&marker->hash, (void *)marker->region);
        }
    }
}

const char *scopes_region_name(const struct scopes *scopes, uint64_t region)
{
    static const char *const known[] = {REGION_NAMED_AT_RUN_TIME, REGION_TOO_MANY_NAMES};

    if (region == REGION_NONE)
        return WHOLE_PROCESS_REGION;

    const char *name = g_hash_table_lookup(scopes->region_names, &region);
    if (name || (name = g_hash_table_lookup(scopes->recording->names, GSIZE_TO_POINTER(region))))
        return name;
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (region == region_hash(known[i], strlen(known[i])))
            return known[i];
    }

    g_autofree char *number = g_strdup_printf("(region %016" PRIx64 ")", region);
    return g_string_chunk_insert_const(scopes->recording->strings, number);
}

static void find_spoiled(struct scopes *scopes)
{
    const struct recording *recording = scopes->recording;
    const bool *by = scopes->grouping->by;

    scopes->all_spoiled = !recording->finished;
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];

        if (!loss_spoils_counts(loss->name))
            continue;
        if (g_str_equal(loss->name, LOSS_DAMAGED)) {
            /* Nobody knows which regions and functions the missing rows were about. */
            scopes->all_spoiled |= !by[BY_PROCESS] && !by[BY_THREAD];
            scopes->is_incomplete = true;
        } else {
            scopes->all_spoiled |= !loss->process;
        }
        if (loss->process)
            g_hash_table_add(scopes->spoiled_processes, (void *)loss->process);
    }
}

static struct scope *get_scope(struct scopes *scopes, uint64_t region, const struct scope *outer,
                               const struct thread *thread, const struct recording_process *process)
{
    const bool *by = scopes->grouping->by;
    const char *host =
        by[BY_THREAD] || by[BY_PROCESS] || by[BY_HOST] ? recording_host(scopes->recording, process) : NULL;

    outer = scopes->grouping->of_chains ? outer : NULL;
    thread = by[BY_THREAD] ? thread : NULL;
    process = by[BY_THREAD] || by[BY_PROCESS] ? process : NULL;

    uintptr_t owner = process ? (uintptr_t)process : (uintptr_t)host;
    struct scope *scope =
        keyed_list_get(&scopes->scopes, KEY(region, (uintptr_t)thread, owner, (uintptr_t)outer));
    if (!scope->sets) {
        scope->sets = g_ptr_array_new();
        scope->events = g_new0(uint64_t, scopes->recording->events->len);
        scope->region = region;
        scope->region_name = by[BY_REGION] ? scopes_region_name(scopes, region) : NULL;
        scope->outer = outer;
        scope->thread = thread;
        scope->process = process;
        scope->host = host;
    }
    return scope;
}

static struct batch *get_batch(struct scopes *scopes, struct scope *scope, struct batch *outer,
                               const struct recording_process *process)
{
    bool spoiled = scopes->all_spoiled || g_hash_table_contains(scopes->spoiled_processes, process);
    struct batch *batch = keyed_list_get(&scopes->batches, KEY((uintptr_t)scope, (uintptr_t)outer, spoiled));

    if (!batch->sets) {
        batch->sets = g_ptr_array_new();
        batch->scope = scope;
        batch->outer = outer && outer->scope ? outer : NULL;
        batch->spoiled = spoiled;
    }
    return batch;
}

/* For what a process did in no known thread. */
static struct batch *batch_of_process(struct scopes *scopes, const struct recording_process *process)
{
    const bool *by = scopes->grouping->by;

    if (by[BY_THREAD] || (by[BY_REGION] && !process->whole))
        return NULL;
    return get_batch(scopes, get_scope(scopes, REGION_NONE, NULL, NULL, process), NULL, process);
}

struct batch *scopes_batch_of_ticks(struct scopes *scopes, const struct ticks *ticks)
{
    if (!ticks_are_in_scope(ticks))
        return NULL;
    return ticks->set ? scopes->batch_of_set[ticks->set->index] : batch_of_process(scopes, ticks->process);
}

static void add_process(struct scopes *scopes, const struct recording_process *process)
{
    struct batch *batch = batch_of_process(scopes, process);

    if (batch) {
        batch->active = true;
        batch->scope->time_ns += process->counted_ns;
    }
}

/* A thread that only borrowed a region runs beside the one that is in it. */
static bool spends_time_of_region(const struct set *set)
{
    return !set->record.inherited || set->record.entries;
}

static void add_timing(const struct scopes *scopes, const struct set *set)
{
    struct scope *scope = scopes->batch_of_set[set->index]->scope;
    uint64_t cycles = set_cycles(set);

    g_ptr_array_add(scope->sets, (void *)set);
    scope->entries += set->record.entries;
    scope->probed_entries += set->probed_entries;
    scope->self_cycles += spends_time_of_region(set) ? cycles : 0;
    scope->inherited |= set->record.inherited;
    scope->open_at_start |= set->record.open_at_start;
    scope->open_at_end |= set->record.open_at_end;
    for (; set->parent; set = set->parent) {
        if (spends_time_of_region(set))
            scopes->batch_of_set[set->index]->scope->cycles += cycles;
    }
}

static void add_set(struct scopes *scopes, const struct set *set)
{
    bool by_region = scopes->grouping->by[BY_REGION];
    const struct recording_process *process = set->thread->process;
    struct batch *outer = by_region && set->parent ? scopes->batch_of_set[set->parent->index] : NULL;
    struct scope *scope = NULL;

    if (set_is_counted(set))
        scope = get_scope(scopes, by_region ? set->record.region : REGION_NONE, outer ? outer->scope : NULL,
                          set->thread, process);

    struct batch *batch = get_batch(scopes, scope, outer, process);
    scopes->batch_of_set[set->index] = batch;
    if (!scope)
        return;
    g_ptr_array_add(batch->sets, (void *)set);
    batch->active |= set->record.entries || set_cycles(set) || set->probed_entries;
    if (set->parent)
        add_timing(scopes, set);
    else if (scope->thread)
        scope->time_ns = process->counted_ns;
}

uint64_t to_nanoseconds(uint64_t cycles, uint64_t hz)
{
    return hz ? (uint64_t)((unsigned __int128)cycles * NS_PER_SECOND / hz) : 0;
}

/* By nearest rank. */
static uint64_t percentile(const uint64_t *buckets, uint64_t total, unsigned percent)
{
    uint64_t rank = (uint64_t)(((unsigned __int128)total * percent + 99) / 100);
    uint32_t bucket = 0;

    for (uint64_t seen = buckets[0]; seen < rank && bucket + 1 < HISTOGRAM_BUCKETS;)
        seen += buckets[++bucket];
    return histogram_middle(bucket);
}

uint64_t scope_sum_latencies(const struct scope *scope, bool probed, uint64_t *buckets)
{
    uint64_t total = 0;

    for (guint i = 0; i < scope->sets->len; i++) {
        const struct set *set = scope->sets->pdata[i];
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

static struct percentiles find_percentiles(const struct scope *scope, bool probed, uint64_t hz)
{
    uint64_t buckets[HISTOGRAM_BUCKETS] = {0};
    uint64_t total = scope_sum_latencies(scope, probed, buckets);

    if (total == 0 || hz == 0)
        return (struct percentiles){0};
    return (struct percentiles){true, to_nanoseconds(percentile(buckets, total, 50), hz),
                                to_nanoseconds(percentile(buckets, total, 99), hz)};
}

static void finish_timing(struct scope *scope, uint64_t tsc_hz)
{
    if (scope->region == REGION_NONE)
        return;
    scope->time_ns = to_nanoseconds(scope->cycles, tsc_hz);
    scope->self_time_ns = to_nanoseconds(scope->self_cycles, tsc_hz);
    scope->probed_latency = find_percentiles(scope, true, NS_PER_SECOND);
    scope->latency = find_percentiles(scope, false, tsc_hz);
    /* The middle of a bucket can lie above the one execution in it. */
    scope->latency.p50_ns = MIN(scope->latency.p50_ns, scope->time_ns);
    scope->latency.p99_ns = MIN(scope->latency.p99_ns, scope->time_ns);
}

struct scopes *scopes_new(const struct recording *recording, const struct grouping *grouping)
{
    struct scopes *scopes = g_new(struct scopes, 1);

    *scopes = (struct scopes){
        .recording = recording,
        .grouping = grouping,
        .scopes = keyed_list_new(sizeof(struct scope), free_scope),
        .batches = keyed_list_new(sizeof(struct batch), free_batch),
        .batch_of_set = g_new0(struct batch *, recording->sets->len),
        .region_names = g_hash_table_new(g_int64_hash, g_int64_equal),
        .spoiled_processes = g_hash_table_new(NULL, NULL),
    };
    index_region_names(scopes);
    find_spoiled(scopes);
    for (guint i = 0; i < recording->processes->len; i++)
        add_process(scopes, recording->processes->pdata[i]);
    for (guint i = 0; i < recording->sets->len; i++)
        add_set(scopes, recording->sets->pdata[i]);
    for (guint i = 0; i < scopes->scopes.items->len; i++)
        finish_timing(scopes->scopes.items->pdata[i], recording->info.tsc_hz);
    return scopes;
}

void scopes_free(struct scopes *scopes)
{
    if (!scopes)
        return;
    keyed_list_clear(&scopes->scopes);
    keyed_list_clear(&scopes->batches);
    g_free(scopes->batch_of_set);
    g_hash_table_unref(scopes->region_names);
    g_hash_table_unref(scopes->spoiled_processes);
    g_free(scopes);
}
