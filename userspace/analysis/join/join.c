/*
 * The counters of a batch are summed before they are solved and multiplied by the mix, and the products are
 * summed per place before they go to the rows of every region in the batch's chain.
 */
#include "analysis/join/join.h"

#include "analysis/join/branch_targets.h"
#include "analysis/join/pending.h"
#include "base/progress.h"

/*
 * In a sum, one set's counts can hide that another's were cut off in mid-flight. So sets are solved one by
 * one if that takes no time to speak of.
 */
#define MAX_BYTES_SOLVED_APART (4U << 20)

struct work {
    struct join *join;
    const struct batch *batch;
    bool solves_apart;
    GArray *values; /* of one function's flow */
    struct pending pending;
    uint64_t tallies[PENDING_PLACES][TALLY_COUNT];
};

static void add_tallies(uint64_t *sum, const uint64_t *tallies)
{
    for (int i = 0; i < TALLY_COUNT; i++)
        sum[i] += tallies[i];
}

static void add_spreads(struct row *row, const struct spread *spreads)
{
    if (!row->spreads)
        row->spreads = g_new0(struct spread, SPREAD_COUNT);
    for (int i = 0; i < SPREAD_COUNT; i++) {
        lanes_add(&row->spreads[i].lanes, &spreads[i].lanes, 1);
        row->spreads[i].squares += spreads[i].squares;
    }
}

void join_add(struct join *join, const struct batch *innermost, const struct place *place,
              const uint64_t *tallies, const struct spread *spreads)
{
    for (const struct batch *batch = innermost; batch; batch = batch->outer) {
        struct row *row = keyed_list_get(&join->rows, KEY((uintptr_t)batch->scope, (uintptr_t)place));

        row->scope = batch->scope;
        row->place = place;
        add_tallies(row->total, tallies);
        row->total[TALLY_DOUBTS] += innermost->spoiled;
        if (batch == innermost && join->grouping.by[BY_REGION])
            add_tallies(row->self, tallies);
        if (spreads)
            add_spreads(row, spreads);
    }
}

static void deliver(void *context, const struct place *place, const void *tallies)
{
    const struct work *work = context;

    join_add(work->join, work->batch, place, tallies, NULL);
}

/* What ran before the counting began belongs outside all regions. */
static bool lacks_early_calls(const struct work *work, const struct plan *plan)
{
    for (guint i = 0; (plan->function->flags & NOTE_FUNCTION_EARLY) && i < work->batch->sets->len; i++) {
        if (!((const struct set *)work->batch->sets->pdata[i])->parent)
            return true;
    }
    return false;
}

static void apply_plan(struct work *work, struct plan *plan, const uint64_t *values, bool cut_off)
{
    const struct term *terms = plan->terms;
    bool falls_short = lacks_early_calls(work, plan);

    for (uint32_t i = 0; i < plan->piece_count; terms += plan->pieces[i++].term_count) {
        struct piece piece = plan->pieces[i];
        uint64_t count = values[piece.count];

        if (count == 0)
            continue;

        piece.inexact |= falls_short;

        uint64_t *tallies = pending_sum(&work->pending, piece.place);
        for (uint32_t j = 0; j < piece.term_count; j++)
            tallies[terms[j].tally] += count * terms[j].amount;
        tallies[TALLY_COUNTS] = 1;
        tallies[TALLY_DOUBTS] |= piece.inexact || cut_off;
        plan->ran_inexact_block |= piece.inexact;
    }
}

static void join_function(struct work *work, const struct summed *summed)
{
    struct join *join = work->join;
    struct plan *plan = summed->plan;
    uint64_t *values = (void *)g_array_set_size(work->values, flow_value_count(plan->flow))->data;
    memcpy(values, summed->counts, plan->function->slot_count * sizeof *values);

    uint64_t cut_off = flow_solve(plan->flow, values);
    /* Every burst cuts executions off. */
    if (join->recording->info.mode != MODE_SAMPLED)
        join->cut_off += cut_off;
    apply_plan(work, plan, values, cut_off != 0);
}

static bool sum_set(const struct join *join, const struct set *set, GError **error)
{
    for (int i = 0; set->samples && i < RECORDING_SAMPLES; i++) {
        if (!sums_add(join->sums, set->samples[i].counters, error))
            return false;
    }
    /* In bursts these hold only the remains of a twin in which the thread slept since an earlier recording.
     */
    return join->recording->info.mode == MODE_SAMPLED || sums_add(join->sums, set->counters, error);
}

static bool join_batch(struct work *work, const struct batch *batch, GError **error)
{
    struct join *join = work->join;
    uint64_t unexplained = sums_unexplained(join->sums);

    work->batch = batch;
    if (batch->active && !grouping_has_place(&join->grouping))
        pending_sum(&work->pending, planner_place(join->planner, NULL, NULL, NULL));
    for (guint i = 0; i < batch->sets->len; i++) {
        bool solves = work->solves_apart || i + 1 == batch->sets->len;

        if (!sum_set(join, batch->sets->pdata[i], error))
            return false;
        for (struct summed summed; solves && sums_take(join->sums, &summed);)
            join_function(work, &summed);
    }
    if (sums_unexplained(join->sums) > unexplained && !grouping_has_place(&join->grouping))
        ((uint64_t *)pending_sum(&work->pending,
                                 planner_place(join->planner, NULL, NULL, NULL)))[TALLY_DOUBTS] = 1;
    pending_flush(&work->pending);
    return true;
}

static bool join_counts(struct join *join, GError **error)
{
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree struct work *work = g_new(struct work, 1);
    const GPtrArray *batches = join->scopes->batches.items;
    g_auto(Progress) progress = progress_begin("adding up counts", batches->len);

    work->join = join;
    work->solves_apart = join->recording->counter_bytes <= MAX_BYTES_SOLVED_APART;
    work->values = values;
    work->pending = (struct pending){
        .sums = work->tallies, .size = sizeof *work->tallies, .deliver = deliver, .context = work};
    for (guint i = 0; i < batches->len; i++) {
        if (!join_batch(work, batches->pdata[i], error))
            return false;
        progress_step(&progress);
    }
    return true;
}

static void free_row(void *row)
{
    g_free(((struct row *)row)->spreads);
    g_free(row);
}

/* Other functions are not affected, but the missing ones may have shared any line or opcode. */
static void account_for_unexplained(struct join *join)
{
    /* Its markers' names and its ticks are missing, even if it counted nothing. */
    for (guint i = 0; i < join->recording->modules->len; i++)
        join->scopes->is_incomplete |=
            ((const struct module *)join->recording->modules->pdata[i])->is_damaged;
    if (sums_unexplained(join->sums) == 0)
        return;
    join->scopes->is_incomplete = true;
    if (!grouping_has_place(&join->grouping) || grouping_has_function(&join->grouping))
        return;
    for (guint i = 0; i < join->rows.items->len; i++)
        ((struct row *)join->rows.items->pdata[i])->total[TALLY_DOUBTS] = 1;
}

static bool make_rows(struct join *join, GError **error)
{
    const struct recording *recording = join->recording;
    size_t self_size = join->grouping.by[BY_REGION] ? TALLY_COUNT * sizeof(uint64_t) : 0;

    join->scopes = scopes_new(recording, &join->grouping);
    join->sums = sums_new(recording, join->planner);
    join->rows = keyed_list_new(sizeof(struct row) + self_size, free_row);
    if (!join_counts(join, error) || (recording->info.mode != MODE_EXACT && !join_estimates(join, error))) {
        g_prefix_error(error, "%s: ", recording->path);
        return false;
    }
    join_ticks(join);
    account_for_unexplained(join);
    return true;
}

struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error)
{
    g_autoptr(Join) join = g_new0(struct join, 1);

    join->recording = recording;
    join->grouping = *grouping;
    join->planner = planner_new(recording, &join->grouping);
    if (!make_rows(join, error))
        return NULL;
    if (grouping->of_transfers && recording->info.has_targets)
        join->targets = targets_new(join->scopes, join->planner);
    return g_steal_pointer(&join);
}

bool join_refresh(struct join *join, GError **error)
{
    keyed_list_clear(&join->rows);
    sums_free(join->sums);
    scopes_free(join->scopes);
    join->cut_off = 0;
    join->ticks = 0;
    planner_extend(join->planner, join->recording);
    return make_rows(join, error);
}

void join_free(struct join *join)
{
    if (!join)
        return;
    targets_free(join->targets);
    keyed_list_clear(&join->rows);
    sums_free(join->sums);
    planner_free(join->planner);
    scopes_free(join->scopes);
    g_free(join);
}
