/* Takes each projection the way that join.c takes counts, with lanes in place of numbers. */
#include "analysis/counts/sample_weights.h"
#include "analysis/join/join.h"
#include "analysis/join/pending.h"

/* Less is what rounding left of a block that never ran. */
#define LEAST_COUNT 0.01

struct estimate {
    double tallies[TALLY_COUNT];
    struct lanes lanes[SPREAD_COUNT];
};

struct work {
    struct join *join;
    const struct projection *projection;
    GArray *values; /* of one function's flow */
    struct pending pending;
    struct estimate estimates[PENDING_PLACES];
};

static void deliver(void *context, const struct place *place, const void *sum)
{
    const struct work *work = context;
    const struct estimate *estimate = sum;
    const GArray *receivers = work->projection->receivers;

    for (guint i = 0; i < receivers->len; i++) {
        const struct receiver *receiver = &g_array_index(receivers, struct receiver, i);
        uint64_t tallies[TALLY_COUNT];
        struct spread spreads[SPREAD_COUNT] = {0};

        for (int j = 0; j < TALLY_COUNT; j++)
            tallies[j] = tally_round(estimate->tallies[j] * receiver->scale.of[LANE_ESTIMATE]);
        tallies[TALLY_COUNTS] = 1;
        for (int j = 0; j < SPREAD_COUNT; j++)
            spreads[j].lanes = lanes_multiply(estimate->lanes[j], &receiver->scale);
        join_add(work->join, receiver->batch, place, tallies, spreads);
    }
}

static void add_term(struct estimate *estimate, struct term term, const struct lanes *count)
{
    estimate->tallies[term.tally] += count->of[LANE_ESTIMATE] * (double)term.amount;
    for (int i = 0; i < SPREAD_COUNT; i++) {
        if (spread_metrics[i] == term.tally)
            lanes_add(&estimate->lanes[i], count, (double)term.amount);
    }
}

static void join_function(struct work *work, const struct summed *summed)
{
    const struct plan *plan = summed->plan;
    struct lanes *values = (void *)g_array_set_size(work->values, flow_value_count(plan->flow))->data;
    const struct term *terms = plan->terms;
    memcpy(values, summed->lanes, plan->function->slot_count * sizeof *values);
    flow_solve_lanes(plan->flow, values);
    for (uint32_t i = 0; i < plan->piece_count; terms += plan->pieces[i++].term_count) {
        const struct lanes *count = &values[plan->pieces[i].count];

        if (count->of[LANE_ESTIMATE] < LEAST_COUNT)
            continue;

        struct estimate *estimate = pending_sum(&work->pending, plan->pieces[i].place);
        for (uint32_t j = 0; j < plan->pieces[i].term_count; j++)
            add_term(estimate, terms[j], count);
    }
}

static bool join_projection(struct work *work, const struct projection *projection, GError **error)
{
    struct summed summed;

    work->projection = projection;
    for (guint i = 0; i < projection->sources->len; i++) {
        const struct weighted_counters *source =
            &g_array_index(projection->sources, struct weighted_counters, i);

        if (!sums_add_weighted(work->join->sums, source->list, &source->weight, error))
            return false;
    }
    while (sums_take(work->join->sums, &summed))
        join_function(work, &summed);
    pending_flush(&work->pending);
    return true;
}

bool join_estimates(struct join *join, GError **error)
{
    g_autoptr(GPtrArray) projections = sample_weights_project(join->scopes, join->sums, error);
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(struct lanes));
    g_autofree struct work *work = g_new(struct work, 1);

    work->join = join;
    work->values = values;
    work->pending = (struct pending){
        .sums = work->estimates, .size = sizeof *work->estimates, .deliver = deliver, .context = work};
    for (guint i = 0; projections && i < projections->len; i++) {
        if (!join_projection(work, projections->pdata[i], error))
            return false;
    }
    return projections != NULL;
}
