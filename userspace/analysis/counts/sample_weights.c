#include "analysis/counts/sample_weights.h"

#include <math.h>

struct member {
    const struct set *set;
    struct evidence evidence;
};

/* The sets, of all threads and processes of one program, that had the same chain of regions open. */
struct context {
    struct key key;
    GPtrArray *sets;
};

/* A set's ticks in dormant bodies. */
struct dormant_ticks {
    double clock;
    double retired;
    double twinless_retired; /* these need no burst: see join_ticks.c */
};

struct sample_weights {
    struct scopes *scopes;
    const struct recording_info *info;
    struct sums *sums;
    struct dormant_ticks *ticks; /* for each set */
    GPtrArray *projections;
    GHashTable *own_projections; /* by batch: for the strata that go to no other */
};

static void free_context(void *data)
{
    struct context *context = data;

    if (context->sets)
        g_ptr_array_unref(context->sets);
    g_free(context);
}

static void free_projection(void *data)
{
    struct projection *projection = data;

    g_array_unref(projection->sources);
    g_array_unref(projection->receivers);
    g_free(projection);
}

static struct batch *batch_of(const struct sample_weights *sample_weights, const struct member *member)
{
    return sample_weights->scopes->batch_of_set[member->set->index];
}

static void count_dormant_ticks(struct sample_weights *sample_weights)
{
    const struct recording *recording = sample_weights->scopes->recording;

    for (guint i = 0; i < recording->ticks->len; i++) {
        const struct ticks *ticks = recording->ticks->pdata[i];

        if (!ticks->set || !ticks->block || ticks->record.place != TICK_DORMANT)
            continue;

        struct dormant_ticks *sums = &sample_weights->ticks[ticks->set->index];
        if (ticks_are_retired(recording, ticks))
            *(ticks_lack_twin(ticks) ? &sums->twinless_retired : &sums->retired) +=
                (double)ticks->record.count;
        else if (!ticks->event && !ticks_lack_twin(ticks))
            sums->clock += (double)ticks->record.count;
    }
}

static bool gather(const struct sample_weights *sample_weights, const struct set *set,
                   struct evidence *evidence, GError **error)
{
    const struct recording_event *retired_event = sample_weights->scopes->recording->retired;
    double share =
        recording_source(sample_weights->scopes->recording, set->thread->process->source)->burst_share;

    *evidence = (struct evidence){.inherited = set->record.inherited};
    for (int k = 0; set->samples && k < RECORDING_SAMPLES; k++) {
        struct twin_work work = {0};

        if (!sums_measure(sample_weights->sums, set->samples[k].counters, &work, error))
            return false;
        evidence->twin_cycles += slowdown_cycles(&work);
        evidence->twin_doubt += slowdown_doubt(&work);
        evidence->chance_cycles += slowdown_chance(&work) * (double)set->samples[k].cycles;
        evidence->counted[MEASURE_ENTRIES][k] = (double)set->samples[k].entries;
        evidence->counted[MEASURE_CYCLES][k] = (double)set->samples[k].cycles;
        evidence->counted[MEASURE_RETIRED][k] = evidence->counted[MEASURE_SHARE][k] = fmax(work.retired, 0);
    }
    evidence->retired_ticks = sample_weights->ticks[set->index].retired;
    /* The samples are read a moment after their context. */
    evidence->uncounted[MEASURE_ENTRIES] =
        fmax((double)set->record.entries - (double)set->record.counted_entries -
                 evidence_counted(evidence, MEASURE_ENTRIES),
             0);
    evidence->uncounted[MEASURE_CYCLES] = (double)set->record.cycles;
    if (retired_event)
        evidence->uncounted[MEASURE_RETIRED] = evidence->retired_ticks * (double)retired_event->period;
    if (share > 0 && share < 1)
        evidence->uncounted[MEASURE_SHARE] = evidence_counted(evidence, MEASURE_SHARE) * (1 - share) / share;
    return true;
}

static struct evidence sum_evidence(const GPtrArray *members)
{
    struct evidence sum = {0};

    for (guint i = 0; i < members->len; i++)
        evidence_add(&sum, &((const struct member *)members->pdata[i])->evidence);
    return sum;
}

static struct projection *add_projection(struct sample_weights *sample_weights)
{
    struct projection *projection = g_new(struct projection, 1);

    projection->sources = g_array_new(FALSE, FALSE, sizeof(struct weighted_counters));
    projection->receivers = g_array_new(FALSE, FALSE, sizeof(struct receiver));
    g_ptr_array_add(sample_weights->projections, projection);
    return projection;
}

static struct lanes unit_lanes(void)
{
    struct lanes lanes;

    for (int i = 0; i < LANE_COUNT; i++)
        lanes.of[i] = 1;
    return lanes;
}

/* Gives the projection that a stratum's counters join, and the factor on their weights. */
static struct projection *find_projection(struct sample_weights *sample_weights, const GArray *receivers,
                                          struct lanes *scale)
{
    struct receiver first = g_array_index(receivers, struct receiver, 0);
    struct projection *projection = NULL;

    if (receivers->len > 1) {
        projection = add_projection(sample_weights);
        g_array_append_vals(projection->receivers, receivers->data, receivers->len);
        *scale = unit_lanes();
        return projection;
    }
    *scale = first.scale;
    projection = g_hash_table_lookup(sample_weights->own_projections, first.batch);
    if (!projection) {
        projection = add_projection(sample_weights);
        g_array_append_vals(projection->receivers, &(struct receiver){first.batch, unit_lanes()}, 1);
        g_hash_table_insert(sample_weights->own_projections, (void *)first.batch, projection);
    }
    return projection;
}

static GArray *find_receivers(const struct sample_weights *sample_weights, const GPtrArray *members,
                              const struct estimator *estimator)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    GArray *receivers = g_array_new(FALSE, FALSE, sizeof(struct receiver));
    g_autofree double *amounts = g_new0(double, members->len);

    for (guint i = 0; i < members->len; i++) {
        const struct member *member = members->pdata[i];
        struct batch *batch = batch_of(sample_weights, member);
        double amount = member->evidence.uncounted[estimator->measure];
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, batch));

        if (amount <= 0)
            continue;
        if (!position) {
            g_array_append_vals(receivers, &(struct receiver){.batch = batch}, 1);
            g_hash_table_insert(positions, batch, GUINT_TO_POINTER(position = receivers->len));
        }
        amounts[position - 1] += amount;
    }
    for (guint i = 0; i < receivers->len; i++)
        g_array_index(receivers, struct receiver, i).scale = estimator_scale(estimator, amounts[i]);
    return receivers;
}

static void add_source(struct projection *projection, const struct counters *list, struct lanes weight)
{
    if (list)
        g_array_append_vals(projection->sources, &(struct weighted_counters){list, weight}, 1);
}

/* Whether a set's own counters hold just the executions of its `counted_entries`. */
static bool has_plain_executions(const struct set *set)
{
    return set->record.counted_entries && !set->record.inherited;
}

enum source {
    FROM_SAMPLES,
    FROM_OWN_COUNTERS,
};

static void project(struct sample_weights *sample_weights, const GPtrArray *members,
                    const struct estimator *estimator, const GPtrArray *donors, enum source source)
{
    g_autoptr(GArray) receivers = find_receivers(sample_weights, members, estimator);
    struct lanes scale;

    if (receivers->len == 0)
        return;

    struct projection *projection = find_projection(sample_weights, receivers, &scale);
    for (guint i = 0; i < donors->len; i++) {
        const struct set *set = ((const struct member *)donors->pdata[i])->set;

        if (source == FROM_OWN_COUNTERS && has_plain_executions(set))
            add_source(projection, set->counters, lanes_multiply(scale, &estimator->weights[0]));
        for (int k = 0; source == FROM_SAMPLES && set->samples && k < RECORDING_SAMPLES; k++)
            add_source(projection, set->samples[k].counters, lanes_multiply(scale, &estimator->weights[k]));
    }
}

static bool project_own_samples(struct sample_weights *sample_weights, const GPtrArray *members,
                                double unseen)
{
    struct evidence evidence = sum_evidence(members);
    struct estimator estimator;

    evidence.unseen = unseen;
    if (!(sample_weights->info->mode == MODE_EVERY ? estimator_by_entries : estimator_for_bursts)(&evidence,
                                                                                                  &estimator))
        return false;
    project(sample_weights, members, &estimator, members, FROM_SAMPLES);
    return true;
}

/* Nothing says how like the donors' executions these were. */
static bool project_guess(struct sample_weights *sample_weights, const GPtrArray *members,
                          const GPtrArray *donors, enum source source)
{
    struct evidence evidence = source == FROM_SAMPLES ? sum_evidence(donors) : (struct evidence){0};
    struct estimator estimator;

    for (guint i = 0; source == FROM_OWN_COUNTERS && i < donors->len; i++) {
        const struct set *set = ((const struct member *)donors->pdata[i])->set;

        if (has_plain_executions(set))
            evidence.counted[MEASURE_ENTRIES][0] += (double)set->record.counted_entries;
    }
    if (!estimator_by_entries(&evidence, &estimator))
        return false;
    estimator.is_guess = true;
    project(sample_weights, members, &estimator, donors, source);
    return true;
}

/* A thread that made no entry and noticed no burst was asleep, but for the time that ticks vouch for. */
static double unreached_cycles(const struct sample_weights *sample_weights, const struct member *member)
{
    const struct recording_info *info = sample_weights->info;

    if (member->evidence.uncounted[MEASURE_ENTRIES] > 0)
        return (double)set_cycles(member->set);
    if (info->mode != MODE_SAMPLED || !info->tick_hz)
        return 0;
    return sample_weights->ticks[member->set->index].clock * (double)info->tsc_hz / info->tick_hz;
}

static void mark_scopes(const struct sample_weights *sample_weights, const struct member *member,
                        bool is_projected)
{
    const struct evidence *evidence = &member->evidence;
    bool has_gap = evidence->uncounted[MEASURE_ENTRIES] > 0;
    bool is_reached = is_projected || (!has_gap && member->set->record.entries) ||
                      sample_weights->ticks[member->set->index].twinless_retired > 0;

    for (const struct batch *batch = batch_of(sample_weights, member); batch; batch = batch->outer) {
        struct scope *scope = batch->scope;

        scope->estimated |= has_gap || sample_weights->info->mode == MODE_SAMPLED;
        scope->reached |= evidence_counted(evidence, MEASURE_ENTRIES) > 0;
        if (is_reached)
            scope->reached_cycles += (double)set_cycles(member->set);
        else
            scope->unreached_cycles += unreached_cycles(sample_weights, member);
    }
}

static void project_members(struct sample_weights *sample_weights, const GPtrArray *all)
{
    g_autoptr(GPtrArray) alone = g_ptr_array_new();
    g_autoptr(GPtrArray) pooled = g_ptr_array_new();
    struct evidence whole = sum_evidence(all);
    double unseen = evidence_unseen(&whole);

    for (guint i = 0; i < all->len; i++) {
        struct member *member = all->pdata[i];

        g_ptr_array_set_size(alone, 0);
        g_ptr_array_add(alone, member);
        if (evidence_stands_alone(&member->evidence, sample_weights->info->mode) &&
            project_own_samples(sample_weights, alone, unseen))
            mark_scopes(sample_weights, member, true);
        else
            g_ptr_array_add(pooled, member);
    }

    bool is_projected = project_own_samples(sample_weights, pooled, unseen);
    bool is_guessed = !is_projected && (project_guess(sample_weights, pooled, all, FROM_SAMPLES) ||
                                        project_guess(sample_weights, pooled, all, FROM_OWN_COUNTERS));
    for (guint i = 0; i < pooled->len; i++) {
        const struct member *member = pooled->pdata[i];

        mark_scopes(sample_weights, member, is_projected || (is_guessed && member->set->record.entries));
    }
}

static bool project_context(struct sample_weights *sample_weights, const GPtrArray *sets, GError **error)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < sets->len; i++) {
        struct member *member = g_new(struct member, 1);

        g_ptr_array_add(members, member);
        member->set = sets->pdata[i];
        if (!gather(sample_weights, member->set, &member->evidence, error))
            return false;
    }
    project_members(sample_weights, members);
    return true;
}

static void sort_into_contexts(const struct recording *recording, struct keyed_list *contexts)
{
    g_autofree struct context **of_set = g_new(struct context *, recording->sets->len);

    for (guint i = 0; i < recording->sets->len; i++) {
        const struct set *set = recording->sets->pdata[i];
        const struct context *outer = set->parent ? of_set[set->parent->index] : NULL;
        /* Each collector drew a sample of its own. */
        uint64_t kind = (uint64_t)set->thread->process->source << 1 | set->record.inherited;
        struct context *context = of_set[i] = keyed_list_get(
            contexts, KEY((uintptr_t)outer, set->record.region, kind, (uintptr_t)set->thread->process->name));

        if (!context->sets)
            context->sets = g_ptr_array_new();
        if (set_is_counted(set))
            g_ptr_array_add(context->sets, (void *)set);
    }
}

GPtrArray *sample_weights_project(struct scopes *scopes, struct sums *sums, GError **error)
{
    const struct recording *recording = scopes->recording;
    g_autoptr(GPtrArray) projections = g_ptr_array_new_with_free_func(free_projection);
    g_autoptr(GHashTable) own_projections = g_hash_table_new(NULL, NULL);
    g_autofree struct dormant_ticks *ticks = g_new0(struct dormant_ticks, recording->sets->len);
    struct keyed_list contexts = keyed_list_new(sizeof(struct context), free_context);
    struct sample_weights sample_weights = {scopes, &recording->info, sums,
                                            ticks,  projections,      own_projections};
    bool sound = true;

    count_dormant_ticks(&sample_weights);
    sort_into_contexts(recording, &contexts);
    for (guint i = 0; sound && i < contexts.items->len; i++)
        sound =
            project_context(&sample_weights, ((const struct context *)contexts.items->pdata[i])->sets, error);
    keyed_list_clear(&contexts);
    return sound ? g_steal_pointer(&projections) : NULL;
}
