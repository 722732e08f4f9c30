/*
 * Each set is solved by itself, so that every grouping agrees on what a live snapshot cut off. The counts
 * are summed over a batch before they are multiplied by the mix, and the products are summed per place
 * before they go to the rows of every region in the batch's chain.
 */
#include "analysis/join.h"

#include "recording/sparse.h"

#include <string.h>

/* Few enough to stay in the cache. */
#define MAX_PENDING_PLACES 1024

struct pending_place {
    struct place *place;
    uint64_t tallies[TALLY_COUNT];
};

struct work {
    struct join *join;
    const struct batch *batch;
    GPtrArray *plans; /* those that hold counts of the batch */
    GArray *scratch;  /* the values of one function's flow */
    uint32_t place_count;
    struct pending_place places[MAX_PENDING_PLACES];
};

static void add_tallies(uint64_t *sum, const uint64_t *tallies)
{
    for (int i = 0; i < TALLY_COUNT; i++)
        sum[i] += tallies[i];
}

static void add_to_rows(struct join *join, const struct batch *innermost, const struct place *place,
                        const uint64_t *tallies)
{
    for (const struct batch *batch = innermost; batch; batch = batch->outer) {
        struct row *row = pool_get(&join->rows, KEY((uintptr_t)batch->scope, (uintptr_t)place));

        row->scope = batch->scope;
        row->place = place;
        add_tallies(row->total, tallies);
        row->total[TALLY_DOUBTS] += innermost->spoiled;
        if (batch == innermost && join->grouping.by[BY_REGION])
            add_tallies(row->self, tallies);
    }
}

static void flush_places(struct work *work)
{
    for (uint32_t i = 0; i < work->place_count; i++) {
        add_to_rows(work->join, work->batch, work->places[i].place, work->places[i].tallies);
        work->places[i].place->pending = 0;
    }
    work->place_count = 0;
}

static uint64_t *tallies_of(struct work *work, struct place *place)
{
    if (!place->pending) {
        if (work->place_count == MAX_PENDING_PLACES)
            flush_places(work);
        work->places[work->place_count++] = (struct pending_place){.place = place};
        place->pending = work->place_count;
    }
    return work->places[place->pending - 1].tallies;
}

static void apply_plan(struct work *work, struct plan *plan)
{
    if (!plan->decoded)
        plan_decode(work->join->planner, plan);

    const struct term *terms = plan->terms;
    for (uint32_t i = 0; i < plan->piece_count; terms += plan->pieces[i++].term_count) {
        struct piece piece = plan->pieces[i];
        uint64_t count = plan->counts[piece.count];

        if (count == 0)
            continue;

        uint64_t *tallies = tallies_of(work, piece.place);
        for (uint32_t j = 0; j < piece.term_count; j++)
            tallies[terms[j].tally] += count * terms[j].amount;
        if (piece.inexact || plan->cut_off) {
            tallies[TALLY_DOUBTS] = 1;
            plan->ran_inexact_block |= piece.inexact;
        }
    }
    memset(plan->counts, 0, flow_value_count(plan->flow) * sizeof(uint64_t));
    plan->pending = plan->cut_off = false;
}

/* Takes the function's slots from the reader. Returns whether that has an entry left. */
static bool solve_function(struct work *work, struct plan *plan, struct sparse_reader *reader)
{
    const struct function *function = plan->function;
    bool more = true;

    if (work->scratch->len < flow_value_count(plan->flow))
        g_array_set_size(work->scratch, flow_value_count(plan->flow));

    uint64_t *values = &g_array_index(work->scratch, uint64_t, 0);
    memset(values, 0, function->slot_count * sizeof *values);
    for (; more && reader->index - function->first_slot < function->slot_count; more = sparse_next(reader))
        values[reader->index - function->first_slot] = reader->value;

    uint64_t cut_off = flow_solve(plan->flow, values, plan->counts);
    plan->cut_off |= cut_off != 0;
    work->join->cut_off += cut_off;
    if (!plan->pending)
        g_ptr_array_add(work->plans, plan);
    plan->pending = true;
    return more;
}

static const struct function *function_by_slot(const struct notes *notes, uint32_t rank)
{
    return &notes->functions[notes->by_slot[rank]];
}

/* The rank of the last function, from `low` on, whose slots start at or before `slot`. */
static uint32_t find_rank(const struct notes *notes, uint32_t low, uint64_t slot)
{
    uint32_t high = notes->by_slot_count;

    /* It is most often the very next one. */
    for (uint32_t probe = low + 2; low + 1 < high; probe = low + (high - low) / 2) {
        if (probe < high && function_by_slot(notes, probe)->first_slot <= slot)
            low = probe;
        else
            high = MIN(high, probe);
    }
    return low;
}

static bool solve_counters(struct work *work, const struct counters *counters, GError **error)
{
    const struct notes *notes = counters->module->notes;
    struct address_range section = notes->module.counters;
    struct sparse_reader reader =
        sparse_start(counters->slots, (section.end - section.start) / sizeof(uint64_t));
    uint32_t rank = 0;

    for (bool more = notes->by_slot_count && sparse_next(&reader); more;) {
        rank = find_rank(notes, rank, reader.index);

        const struct function *function = function_by_slot(notes, rank);
        if (reader.index - function->first_slot >= function->slot_count) {
            more = sparse_next(&reader);
            continue;
        }

        struct plan *plan = planner_get(work->join->planner, counters->module, notes->by_slot[rank], error);
        if (!plan)
            return false;
        more = solve_function(work, plan, &reader);
    }
    return cursor_check(&reader.cursor, "a set of counters", error);
}

static bool join_batch(struct work *work, const struct batch *batch, GError **error)
{
    struct join *join = work->join;

    work->batch = batch;
    if (batch->active && !grouping_has_place(&join->grouping))
        tallies_of(work, planner_place_of_block(join->planner, NULL, NULL));
    for (guint i = 0; i < batch->sets->len; i++) {
        const struct set *set = batch->sets->pdata[i];

        for (const struct counters *counters = set->counters; counters; counters = counters->next) {
            if (counters->module->notes && !solve_counters(work, counters, error))
                return false;
        }
    }
    for (guint i = 0; i < work->plans->len; i++)
        apply_plan(work, work->plans->pdata[i]);
    g_ptr_array_set_size(work->plans, 0);
    flush_places(work);
    return true;
}

/* A tick says which block was running, but not which of its instructions. */
static bool ticks_have_row(const struct grouping *grouping, const struct ticks *ticks)
{
    if (!grouping_has_place(grouping))
        return true;
    if (grouping_splits_blocks(grouping) || ticks->record.place != TICK_TWIN || !ticks->block)
        return false;
    return !grouping->by[BY_BLOCK] || ticks->block->code.start != ticks->block->code.end;
}

static void join_ticks(struct join *join, const struct ticks *ticks)
{
    const struct batch *batch = scopes_batch_of_ticks(join->scopes, ticks);
    uint64_t tallies[TALLY_COUNT] = {[TALLY_TICKS] = ticks->record.count};

    if (!batch || !ticks_have_row(&join->grouping, ticks))
        return;
    if (ticks->record.place != TICK_TWIN && ticks->record.place != TICK_OWN)
        tallies[TALLY_UNCOUNTED_TICKS] = ticks->record.count;
    add_to_rows(join, batch, planner_place_of_block(join->planner, ticks->module, ticks->block), tallies);
}

static bool join_batches(struct join *join, GError **error)
{
    g_autoptr(GPtrArray) plans = g_ptr_array_new();
    g_autoptr(GArray) scratch = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree struct work *work = g_new0(struct work, 1);
    const GPtrArray *batches = join->scopes->batches.items;

    work->join = join;
    work->plans = plans;
    work->scratch = scratch;
    for (guint i = 0; i < batches->len; i++) {
        if (!join_batch(work, batches->pdata[i], error))
            return false;
    }
    return true;
}

struct join *join_new(const struct recording *recording, const struct grouping *grouping, GError **error)
{
    g_autoptr(Join) join = g_new0(struct join, 1);
    size_t self_size = grouping->by[BY_REGION] ? TALLY_COUNT * sizeof(uint64_t) : 0;

    join->recording = recording;
    join->grouping = *grouping;
    join->scopes = scopes_new(recording, &join->grouping);
    join->planner = planner_new(recording, &join->grouping);
    join->rows = pool_new(sizeof(struct row) + self_size, g_free);
    if (!join_batches(join, error)) {
        g_prefix_error(error, "%s: ", recording->path);
        return NULL;
    }
    for (guint i = 0; i < recording->ticks->len; i++)
        join_ticks(join, recording->ticks->pdata[i]);
    return g_steal_pointer(&join);
}

void join_free(struct join *join)
{
    if (!join)
        return;
    pool_clear(&join->rows);
    planner_free(join->planner);
    scopes_free(join->scopes);
    g_free(join);
}
