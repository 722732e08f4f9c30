#include "analysis/counts/sample_weights.h"

#include <math.h>

struct sampled_set {
    const struct set *set;
    struct sample_totals totals;
};

/* The sets, of all threads and processes of one program, that had the same chain of regions open. */
struct population {
    struct key key;
    GPtrArray *sets;
};

/* A set's ticks in dormant bodies, which show what ran while the set was not being counted. */
struct dormant_ticks {
    double clock;            /* in code that has a twin */
    double retired;          /* ticks of retired instructions, in code that has a twin */
    double twinless_retired; /* in code that has none: analysis/join/join_ticks.c makes counts of these */
};

struct sample_weights {
    struct owners *owners;
    const struct recording_info *info;
    struct sums *sums;
    struct dormant_ticks *ticks; /* for each set */
    GPtrArray *extrapolations;
    GHashTable *own_extrapolations; /* by owner chain: the extrapolation that goes to that chain alone */
};

static void free_population(void *data)
{
    struct population *population = data;

    if (population->sets)
        g_ptr_array_unref(population->sets);
    g_free(population);
}

static void free_extrapolation(void *data)
{
    struct extrapolation *extrapolation = data;

    g_array_unref(extrapolation->sources);
    g_array_unref(extrapolation->chains);
    g_free(extrapolation);
}

static struct owner_chain *chain_of(const struct sample_weights *weights, const struct sampled_set *sampled)
{
    return weights->owners->chain_of_set[sampled->set->index];
}

static void count_dormant_ticks(struct sample_weights *weights)
{
    const struct recording *recording = weights->owners->recording;

    for (guint i = 0; i < recording->ticks->len; i++) {
        const struct ticks *ticks = recording->ticks->pdata[i];

        if (!ticks->set || !ticks->block || ticks->record.place != TICK_DORMANT)
            continue;

        struct dormant_ticks *sums = &weights->ticks[ticks->set->index];
        if (ticks_are_retired(recording, ticks))
            *(ticks_lack_twin(ticks) ? &sums->twinless_retired : &sums->retired) +=
                (double)ticks->record.count;
        else if (!ticks->event && !ticks_lack_twin(ticks))
            sums->clock += (double)ticks->record.count;
    }
}

/* Fills in how much of each measure the set's groups hold, and how much went uncounted. */
static bool measure_set(const struct sample_weights *weights, const struct set *set,
                        struct sample_totals *totals, GError **error)
{
    const struct recording_event *retired_event = weights->owners->recording->retired;
    double share = recording_source(weights->owners->recording, set->thread->process->source)->burst_share;

    *totals = (struct sample_totals){.inherited = set->record.inherited};
    for (int k = 0; set->samples && k < RECORDING_SAMPLES; k++) {
        struct twin_work work = {0};

        if (!sums_measure(weights->sums, set->samples[k].counters, &work, error))
            return false;
        totals->twin_cycles += slowdown_cycles(&work);
        totals->twin_cycles_error += slowdown_error(&work);
        totals->chance_cycles += slowdown_chance(&work) * (double)set->samples[k].cycles;
        totals->counted[MEASURE_ENTRIES][k] = (double)set->samples[k].entries;
        totals->counted[MEASURE_CYCLES][k] = (double)set->samples[k].cycles;
        totals->counted[MEASURE_RETIRED][k] = totals->counted[MEASURE_SHARE][k] = fmax(work.retired, 0);
    }
    totals->retired_ticks = weights->ticks[set->index].retired;
    /* The groups are read a moment after their context, so they may hold more entries than it does. */
    totals->uncounted[MEASURE_ENTRIES] =
        fmax((double)set->record.entries - (double)set->record.counted_entries -
                 sample_totals_counted(totals, MEASURE_ENTRIES),
             0);
    totals->uncounted[MEASURE_CYCLES] = (double)set->record.cycles;
    if (retired_event)
        totals->uncounted[MEASURE_RETIRED] = totals->retired_ticks * (double)retired_event->period;
    if (share > 0 && share < 1)
        totals->uncounted[MEASURE_SHARE] = sample_totals_counted(totals, MEASURE_SHARE) * (1 - share) / share;
    return true;
}

/* `pool`, here and below, is an array of struct sampled_set. It may hold a single set. */
static struct sample_totals sum_totals(const GPtrArray *pool)
{
    struct sample_totals sum = {0};

    for (guint i = 0; i < pool->len; i++)
        sample_totals_add(&sum, &((const struct sampled_set *)pool->pdata[i])->totals);
    return sum;
}

static struct extrapolation *add_extrapolation(struct sample_weights *weights)
{
    struct extrapolation *extrapolation = g_new(struct extrapolation, 1);

    extrapolation->sources = g_array_new(FALSE, FALSE, sizeof(struct weighted_counters));
    extrapolation->chains = g_array_new(FALSE, FALSE, sizeof(struct scaled_chain));
    g_ptr_array_add(weights->extrapolations, extrapolation);
    return extrapolation;
}

static struct components unit_components(void)
{
    struct components components;

    for (int i = 0; i < COMPONENT_COUNT; i++)
        components.of[i] = 1;
    return components;
}

/*
 * Returns the extrapolation to which a pool's counters are added, and in `scale` a further factor on their
 * weights. A pool that goes to several chains needs an extrapolation of its own. Pools that go to the same
 * single chain share one, with their scales folded into the weights, so that they are solved together.
 */
static struct extrapolation *find_extrapolation(struct sample_weights *weights, const GArray *chains,
                                                struct components *scale)
{
    struct scaled_chain first = g_array_index(chains, struct scaled_chain, 0);
    struct extrapolation *extrapolation = NULL;

    if (chains->len > 1) {
        extrapolation = add_extrapolation(weights);
        g_array_append_vals(extrapolation->chains, chains->data, chains->len);
        *scale = unit_components();
        return extrapolation;
    }
    *scale = first.scale;
    extrapolation = g_hash_table_lookup(weights->own_extrapolations, first.chain);
    if (!extrapolation) {
        extrapolation = add_extrapolation(weights);
        g_array_append_vals(extrapolation->chains, &(struct scaled_chain){first.chain, unit_components()}, 1);
        g_hash_table_insert(weights->own_extrapolations, (void *)first.chain, extrapolation);
    }
    return extrapolation;
}

/* Returns a struct scaled_chain for each owner chain in which the pool left something uncounted. */
static GArray *scale_chains(const struct sample_weights *weights, const GPtrArray *pool,
                            const struct estimator *estimator)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    GArray *chains = g_array_new(FALSE, FALSE, sizeof(struct scaled_chain));
    g_autofree double *amounts = g_new0(double, pool->len);

    for (guint i = 0; i < pool->len; i++) {
        const struct sampled_set *sampled = pool->pdata[i];
        struct owner_chain *chain = chain_of(weights, sampled);
        double amount = sampled->totals.uncounted[estimator->measure];
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, chain));

        if (amount <= 0)
            continue;
        if (!position) {
            g_array_append_vals(chains, &(struct scaled_chain){.chain = chain}, 1);
            g_hash_table_insert(positions, chain, GUINT_TO_POINTER(position = chains->len));
        }
        amounts[position - 1] += amount;
    }
    for (guint i = 0; i < chains->len; i++)
        g_array_index(chains, struct scaled_chain, i).scale = estimator_scale(estimator, amounts[i]);
    return chains;
}

static void add_source(struct extrapolation *extrapolation, const struct counters *list,
                       struct components weight)
{
    if (list)
        g_array_append_vals(extrapolation->sources, &(struct weighted_counters){list, weight}, 1);
}

/* Whether a set's own counters, outside its groups, hold just the executions of its `counted_entries`. */
static bool has_plain_executions(const struct set *set)
{
    return set->record.counted_entries && !set->record.inherited;
}

enum counter_origin {
    FROM_SAMPLES,
    FROM_OWN_COUNTERS,
};

/* Lets the counters of the sets in `sources` stand for what the sets in `pool` left uncounted. */
static void extrapolate(struct sample_weights *weights, const GPtrArray *pool,
                        const struct estimator *estimator, const GPtrArray *sources,
                        enum counter_origin origin)
{
    g_autoptr(GArray) chains = scale_chains(weights, pool, estimator);
    struct components scale;

    if (chains->len == 0)
        return;

    struct extrapolation *extrapolation = find_extrapolation(weights, chains, &scale);
    for (guint i = 0; i < sources->len; i++) {
        const struct set *set = ((const struct sampled_set *)sources->pdata[i])->set;

        if (origin == FROM_OWN_COUNTERS && has_plain_executions(set))
            add_source(extrapolation, set->counters, components_multiply(scale, &estimator->weights[0]));
        for (int k = 0; origin == FROM_SAMPLES && set->samples && k < RECORDING_SAMPLES; k++)
            add_source(extrapolation, set->samples[k].counters,
                       components_multiply(scale, &estimator->weights[k]));
    }
}

/* Returns false if the pool has no sample. */
static bool extrapolate_own_samples(struct sample_weights *weights, const GPtrArray *pool, double unseen)
{
    struct sample_totals totals = sum_totals(pool);
    struct estimator estimator;

    totals.unseen = unseen;
    if (!(weights->info->mode == MODE_EVERY ? estimator_by_entries : estimator_for_bursts)(&totals,
                                                                                           &estimator))
        return false;
    extrapolate(weights, pool, &estimator, pool, FROM_SAMPLES);
    return true;
}

/*
 * Scales the counters of `sources` to the pool's uncounted entries. That is a guess, since nothing says how
 * alike their executions were. Returns false if the sources have no entries either.
 */
static bool guess_from(struct sample_weights *weights, const GPtrArray *pool, const GPtrArray *sources,
                       enum counter_origin origin)
{
    struct sample_totals totals = origin == FROM_SAMPLES ? sum_totals(sources) : (struct sample_totals){0};
    struct estimator estimator;

    for (guint i = 0; origin == FROM_OWN_COUNTERS && i < sources->len; i++) {
        const struct set *set = ((const struct sampled_set *)sources->pdata[i])->set;

        if (has_plain_executions(set))
            totals.counted[MEASURE_ENTRIES][0] += (double)set->record.counted_entries;
    }
    if (!estimator_by_entries(&totals, &estimator))
        return false;
    estimator.is_guess = true;
    extrapolate(weights, pool, &estimator, sources, origin);
    return true;
}

/*
 * Returns how long a set ran that nothing stands for. A thread that made no entry and noticed no burst is
 * taken to have been asleep, except for the time that its ticks show.
 */
static double unreached_cycles(const struct sample_weights *weights, const struct sampled_set *sampled)
{
    const struct recording_info *info = weights->info;

    if (sampled->totals.uncounted[MEASURE_ENTRIES] > 0)
        return (double)set_cycles(sampled->set);
    if (info->mode != MODE_SAMPLED || !info->tick_hz)
        return 0;
    return weights->ticks[sampled->set->index].clock * (double)info->tsc_hz / info->tick_hz;
}

static void mark_owners(const struct sample_weights *weights, const struct sampled_set *sampled,
                        bool is_extrapolated)
{
    const struct sample_totals *totals = &sampled->totals;
    bool has_gap = totals->uncounted[MEASURE_ENTRIES] > 0;
    bool is_reached = is_extrapolated || (!has_gap && sampled->set->record.entries) ||
                      weights->ticks[sampled->set->index].twinless_retired > 0;

    for (const struct owner_chain *chain = chain_of(weights, sampled); chain; chain = chain->outer) {
        struct owner *owner = chain->owner;

        owner->estimated |= has_gap || weights->info->mode == MODE_SAMPLED;
        owner->reached |= sample_totals_counted(totals, MEASURE_ENTRIES) > 0;
        if (is_reached)
            owner->reached_cycles += (double)set_cycles(sampled->set);
        else
            owner->unreached_cycles += unreached_cycles(weights, sampled);
    }
}

/* Takes the three steps of sample_weights.h for the sets of one population. */
static void extrapolate_sets(struct sample_weights *weights, const GPtrArray *all)
{
    g_autoptr(GPtrArray) alone = g_ptr_array_new();
    g_autoptr(GPtrArray) pooled = g_ptr_array_new();
    struct sample_totals whole = sum_totals(all);
    double unseen = sample_totals_unseen(&whole);

    for (guint i = 0; i < all->len; i++) {
        struct sampled_set *sampled = all->pdata[i];

        g_ptr_array_set_size(alone, 0);
        g_ptr_array_add(alone, sampled);
        if (sample_totals_suffice(&sampled->totals, weights->info->mode) &&
            extrapolate_own_samples(weights, alone, unseen))
            mark_owners(weights, sampled, true);
        else
            g_ptr_array_add(pooled, sampled);
    }

    bool is_extrapolated = extrapolate_own_samples(weights, pooled, unseen);
    bool is_guessed = !is_extrapolated && (guess_from(weights, pooled, all, FROM_SAMPLES) ||
                                           guess_from(weights, pooled, all, FROM_OWN_COUNTERS));
    for (guint i = 0; i < pooled->len; i++) {
        const struct sampled_set *sampled = pooled->pdata[i];

        mark_owners(weights, sampled, is_extrapolated || (is_guessed && sampled->set->record.entries));
    }
}

static bool extrapolate_population(struct sample_weights *weights, const GPtrArray *sets, GError **error)
{
    g_autoptr(GPtrArray) pool = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < sets->len; i++) {
        struct sampled_set *sampled = g_new(struct sampled_set, 1);

        g_ptr_array_add(pool, sampled);
        sampled->set = sets->pdata[i];
        if (!measure_set(weights, sampled->set, &sampled->totals, error))
            return false;
    }
    extrapolate_sets(weights, pool);
    return true;
}

static void sort_into_populations(const struct recording *recording, struct keyed_list *populations)
{
    g_autofree struct population **of_set = g_new(struct population *, recording->sets->len);

    for (guint i = 0; i < recording->sets->len; i++) {
        const struct set *set = recording->sets->pdata[i];
        const struct population *outer = set->parent ? of_set[set->parent->index] : NULL;
        /* In a merged recording each collector drew a sample of its own, so its sets are kept apart. */
        uint64_t kind = (uint64_t)set->thread->process->source << 1 | set->record.inherited;
        struct population *population = of_set[i] =
            keyed_list_get(populations, KEY((uintptr_t)outer, set->record.region, kind,
                                            (uintptr_t)set->thread->process->name));

        if (!population->sets)
            population->sets = g_ptr_array_new();
        if (set_is_counted(set))
            g_ptr_array_add(population->sets, (void *)set);
    }
}

GPtrArray *sample_weights_choose(struct owners *owners, struct sums *sums, GError **error)
{
    const struct recording *recording = owners->recording;
    g_autoptr(GPtrArray) extrapolations = g_ptr_array_new_with_free_func(free_extrapolation);
    g_autoptr(GHashTable) own_extrapolations = g_hash_table_new(NULL, NULL);
    g_autofree struct dormant_ticks *ticks = g_new0(struct dormant_ticks, recording->sets->len);
    struct keyed_list populations = keyed_list_new(sizeof(struct population), free_population);
    struct sample_weights weights = {owners, &recording->info, sums,
                                     ticks,  extrapolations,   own_extrapolations};
    bool sound = true;

    count_dormant_ticks(&weights);
    sort_into_populations(recording, &populations);
    for (guint i = 0; sound && i < populations.items->len; i++)
        sound = extrapolate_population(&weights,
                                       ((const struct population *)populations.items->pdata[i])->sets, error);
    keyed_list_clear(&populations);
    return sound ? g_steal_pointer(&extrapolations) : NULL;
}
