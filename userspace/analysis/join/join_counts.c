#include "analysis/join/join_counts.h"

#include "analysis/join/place_sums.h"
#include "base/progress.h"

/*
 * In a sum, one set's counts can hide that another set had an execution in mid-flight. So in a recording with
 * no more bytes of counters than this, where it costs little, each set is solved by itself.
 */
#define MAX_BYTES_SOLVED_APART (4U << 20)

struct count_pass {
    struct join *join;
    const struct owner_chain *chain; /* the one whose sets are being added */
    bool solves_apart;
    GArray *values; /* room for the values of one flow */
    struct place_sums place_sums;
    uint64_t quantities[PLACE_SUMS_CAPACITY][QUANTITY_COUNT]; /* the memory of `place_sums` */
};

static void deliver(void *context, const struct place *place, const void *quantities)
{
    const struct count_pass *pass = context;

    join_add(pass->join, pass->chain, place, quantities, NULL);
}

/*
 * An ifunc resolver runs before counting can begin, so the functions that it may call have missed those
 * calls. That affects only the sets outside all regions.
 */
static bool lacks_early_calls(const struct count_pass *pass, const struct plan *plan)
{
    for (guint i = 0; (plan->function->flags & NOTE_FUNCTION_EARLY) && i < pass->chain->sets->len; i++) {
        if (!((const struct set *)pass->chain->sets->pdata[i])->parent)
            return true;
    }
    return false;
}

/* Multiplies each of the plan's contributions by its value, and adds the product to its place. */
static void apply_plan(struct count_pass *pass, struct plan *plan, const uint64_t *values, bool cut_off)
{
    const struct term *terms = plan->terms;
    bool falls_short = lacks_early_calls(pass, plan);

    for (uint32_t i = 0; i < plan->contribution_count; terms += plan->contributions[i++].term_count) {
        struct contribution contribution = plan->contributions[i];
        uint64_t count = values[contribution.value];

        if (count == 0)
            continue;

        contribution.inexact |= falls_short;

        uint64_t *quantities = place_sums_get(&pass->place_sums, contribution.place);
        for (uint32_t j = 0; j < contribution.term_count; j++)
            quantities[terms[j].quantity] += count * terms[j].amount;
        quantities[QUANTITY_HAS_COUNTS] = 1;
        quantities[QUANTITY_INEXACT] |= contribution.inexact || cut_off;
        plan->ran_inexact_block |= contribution.inexact;
    }
}

static void join_function(struct count_pass *pass, const struct function_sums *summed)
{
    struct join *join = pass->join;
    struct plan *plan = summed->plan;
    uint64_t *values = (void *)g_array_set_size(pass->values, flow_value_count(plan->flow))->data;
    memcpy(values, summed->counts, plan->function->counter_count * sizeof *values);

    uint64_t cut_off = flow_solve(plan->flow, values);
    /*
     * The end of every burst leaves executions in mid-flight, so in sampled mode they are not worth a notice.
     */
    if (join->recording->info.mode != MODE_SAMPLED)
        join->cut_off += cut_off;
    apply_plan(pass, plan, values, cut_off != 0);
}

static bool sum_set(const struct join *join, const struct set *set, GError **error)
{
    for (int i = 0; set->samples && i < RECORDING_SAMPLES; i++) {
        if (!sums_add(join->sums, set->samples[i].counters, error))
            return false;
    }
    /*
     * In sampled mode a set's own counters are left out. They hold only what a thread counted as it left a
     * twin in which it had slept since an earlier recording.
     */
    return join->recording->info.mode == MODE_SAMPLED || sums_add(join->sums, set->counters, error);
}

/* Returns the sums of the only place in a grouping that has no places. */
static uint64_t *sums_without_place(struct count_pass *pass)
{
    return place_sums_get(&pass->place_sums, planner_place(pass->join->planner, NULL, NULL, NULL));
}

static bool join_chain(struct count_pass *pass, const struct owner_chain *chain, GError **error)
{
    struct join *join = pass->join;
    uint64_t unexplained = sums_unexplained(join->sums);

    pass->chain = chain;
    if (chain->active && !grouping_has_place(&join->grouping))
        sums_without_place(pass); /* makes a row, even if nothing is added to it */
    for (guint i = 0; i < chain->sets->len; i++) {
        bool solves = pass->solves_apart || i + 1 == chain->sets->len;

        if (!sum_set(join, chain->sets->pdata[i], error))
            return false;
        for (struct function_sums summed; solves && sums_take(join->sums, &summed);)
            join_function(pass, &summed);
    }
    if (sums_unexplained(join->sums) > unexplained && !grouping_has_place(&join->grouping))
        sums_without_place(pass)[QUANTITY_INEXACT] = 1;
    place_sums_flush(&pass->place_sums);
    return true;
}

bool join_counts(struct join *join, GError **error)
{
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree struct count_pass *pass = g_new(struct count_pass, 1);
    const GPtrArray *chains = join->owners->chains.items;
    g_auto(Progress) progress = progress_begin("adding up counts", chains->len);

    pass->join = join;
    pass->solves_apart = join->recording->counter_bytes <= MAX_BYTES_SOLVED_APART;
    pass->values = values;
    pass->place_sums = (struct place_sums){
        .sums = pass->quantities, .size = sizeof *pass->quantities, .deliver = deliver, .context = pass};
    for (guint i = 0; i < chains->len; i++) {
        if (!join_chain(pass, chains->pdata[i], error))
            return false;
        progress_step(&progress);
    }
    return true;
}
