/*
 * This takes the same steps as join_counts.c, with a `struct components` in place of each count (see
 * analysis/counts/estimate.h). Only the metrics in `spread_metrics` carry all the components. The other
 * quantities carry just the estimate.
 */
#include "analysis/join/join_estimates.h"

#include "analysis/counts/sample_weights.h"
#include "analysis/join/place_sums.h"

/* A smaller estimate is taken for a rounding error in a block that never ran. */
#define LEAST_COUNT 0.01

/* What an extrapolation adds to one place, before it is scaled for each owner chain. */
struct place_estimate {
    double quantities[QUANTITY_COUNT];
    struct components components[SPREAD_COUNT];
};

struct estimate_pass {
    struct join *join;
    const struct extrapolation *extrapolation;
    GArray *values; /* room for the values of one flow */
    struct place_sums place_sums;
    struct place_estimate estimates[PLACE_SUMS_CAPACITY]; /* the memory of `place_sums` */
};

static void deliver(void *context, const struct place *place, const void *sum)
{
    const struct estimate_pass *pass = context;
    const struct place_estimate *estimate = sum;
    const GArray *chains = pass->extrapolation->chains;

    for (guint i = 0; i < chains->len; i++) {
        const struct scaled_chain *scaled_chain = &g_array_index(chains, struct scaled_chain, i);
        uint64_t quantities[QUANTITY_COUNT];
        struct spread spreads[SPREAD_COUNT] = {0};

        for (int j = 0; j < QUANTITY_COUNT; j++)
            quantities[j] = round_count(estimate->quantities[j] * scaled_chain->scale.of[COMPONENT_ESTIMATE]);
        quantities[QUANTITY_HAS_COUNTS] = 1;
        for (int j = 0; j < SPREAD_COUNT; j++)
            spreads[j].components = components_multiply(estimate->components[j], &scaled_chain->scale);
        join_add(pass->join, scaled_chain->chain, place, quantities, spreads);
    }
}

static void add_term(struct place_estimate *estimate, struct term term, const struct components *count)
{
    estimate->quantities[term.quantity] += count->of[COMPONENT_ESTIMATE] * (double)term.amount;
    for (int i = 0; i < SPREAD_COUNT; i++) {
        if (spread_metrics[i] == term.quantity)
            components_add(&estimate->components[i], count, (double)term.amount);
    }
}

static void join_function(struct estimate_pass *pass, const struct function_sums *summed)
{
    const struct plan *plan = summed->plan;
    struct components *values = (void *)g_array_set_size(pass->values, flow_value_count(plan->flow))->data;
    const struct term *terms = plan->terms;
    memcpy(values, summed->components, plan->function->counter_count * sizeof *values);
    flow_solve_components(plan->flow, values);
    for (uint32_t i = 0; i < plan->contribution_count; terms += plan->contributions[i++].term_count) {
        const struct components *count = &values[plan->contributions[i].value];

        if (count->of[COMPONENT_ESTIMATE] < LEAST_COUNT)
            continue;

        struct place_estimate *estimate = place_sums_get(&pass->place_sums, plan->contributions[i].place);
        for (uint32_t j = 0; j < plan->contributions[i].term_count; j++)
            add_term(estimate, terms[j], count);
    }
}

static bool join_extrapolation(struct estimate_pass *pass, const struct extrapolation *extrapolation,
                               GError **error)
{
    struct function_sums summed;

    pass->extrapolation = extrapolation;
    for (guint i = 0; i < extrapolation->sources->len; i++) {
        const struct weighted_counters *source =
            &g_array_index(extrapolation->sources, struct weighted_counters, i);

        if (!sums_add_weighted(pass->join->sums, source->list, &source->weight, error))
            return false;
    }
    while (sums_take(pass->join->sums, &summed))
        join_function(pass, &summed);
    place_sums_flush(&pass->place_sums);
    return true;
}

bool join_estimates(struct join *join, GError **error)
{
    g_autoptr(GPtrArray) extrapolations = sample_weights_choose(join->owners, join->sums, error);
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(struct components));
    g_autofree struct estimate_pass *pass = g_new(struct estimate_pass, 1);

    pass->join = join;
    pass->values = values;
    pass->place_sums = (struct place_sums){
        .sums = pass->estimates, .size = sizeof *pass->estimates, .deliver = deliver, .context = pass};
    for (guint i = 0; extrapolations && i < extrapolations->len; i++) {
        if (!join_extrapolation(pass, extrapolations->pdata[i], error))
            return false;
    }
    return extrapolations != NULL;
}
