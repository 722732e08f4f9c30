#include "analysis/join/join_ticks.h"

#include "analysis/mix/mix.h"

#include <math.h>

static bool is_uncounted(const struct recording *recording, const struct ticks *ticks)
{
    enum tick_use use = ticks_use(recording, ticks);

    return use != TICKS_COUNTED && use != TICKS_OWN;
}

/* Adds the fraction `part` of some ticks of the clock to a place. */
static void add_time(struct join *join, const struct owner_chain *chain, const struct place *place,
                     const struct ticks *ticks, double part)
{
    uint64_t amount = round_count((double)ticks->record.count * TICK_PARTS * part);
    uint64_t quantities[QUANTITY_COUNT] = {
        [QUANTITY_TICKS] = amount,
        [QUANTITY_UNCOUNTED_TICKS] = is_uncounted(join->recording, ticks) ? amount : 0,
        [QUANTITY_TWINLESS_TICKS] = ticks_lack_twin(ticks) ? amount : 0,
        /* This shows what no call does, such as a signal handler in a plain library. */
        [QUANTITY_OTHER_CODE] = amount && recording_is_annotated_only(join->recording) &&
                                ticks_use(join->recording, ticks) == TICKS_LIBRARY,
    };

    join_add(join, chain, place, quantities, NULL);
}

/*
 * Returns the instructions of the block that the ticks fell in. They last until the planner's next decoding.
 */
static const GArray *decode(struct join *join, const struct ticks *ticks)
{
    mix_of_block(ticks->module->notes, ticks->module->code, ticks->block, join->planner->shares);
    return join->planner->shares;
}

static double count_instructions(const GArray *shares)
{
    double count = 0;

    for (guint i = 0; i < shares->len; i++)
        count += g_array_index(shares, struct share, i).counter == NO_COUNTER;
    return count;
}

/* A tick says which block was running, but not which of its instructions, so each gets an equal part. */
static void add_time_by_line(struct join *join, const struct owner_chain *chain, const struct ticks *ticks)
{
    const GArray *shares = decode(join, ticks);
    double part = 1 / MAX(count_instructions(shares), 1);

    for (guint i = 0; i < shares->len; i++) {
        const struct share *share = &g_array_index(shares, struct share, i);

        if (share->counter == NO_COUNTER)
            add_time(join, chain, planner_place(join->planner, ticks->module, ticks->block, share), ticks,
                     part);
    }
}

/*
 * Ticks in a dormant body that should not have run get no row, since the row's counts would not include that
 * work. Nor does a block without any bytes.
 */
static bool block_has_row(const struct join *join, const struct ticks *ticks)
{
    if (!ticks->block || ticks_use(join->recording, ticks) == TICKS_MISSED)
        return false;
    return !join->grouping.by[BY_BLOCK] || ticks->block->code.start != ticks->block->code.end;
}

static void add_clock_ticks(struct join *join, const struct owner_chain *chain, const struct ticks *ticks)
{
    const struct grouping *grouping = &join->grouping;

    if (!grouping_has_place(grouping))
        add_time(join, chain, planner_place(join->planner, NULL, NULL, NULL), ticks, 1);
    else if (ticks->record.place >= TICK_OWN && grouping_has_whole_functions(grouping))
        add_time(join, chain, planner_place_of_foreign(join->planner, ticks), ticks, 1);
    else if (!block_has_row(join, ticks) || grouping->by[BY_OP] || grouping->by[BY_SITE])
        return;
    else if (grouping_has_source(grouping))
        add_time_by_line(join, chain, ticks);
    else
        add_time(join, chain, planner_place(join->planner, ticks->module, ticks->block, NULL), ticks, 1);
}

/* What some of a block's instructions add to one place. */
struct block_portion {
    const struct place *place;
    double amounts[QUANTITY_COUNT];
};

/* The number of ticks in a block is a Poisson count, which gives the error. */
static void add_portion(struct join *join, const struct owner_chain *chain,
                        const struct block_portion *portion, const struct ticks *ticks)
{
    uint64_t quantities[QUANTITY_COUNT];
    struct spread spreads[SPREAD_COUNT] = {0};

    for (int i = 0; i < QUANTITY_COUNT; i++)
        quantities[i] = round_count(portion->amounts[i]);
    quantities[QUANTITY_HAS_COUNTS] = 1;
    for (int i = 0; i < SPREAD_COUNT; i++)
        spreads[i].squares =
            pow(portion->amounts[spread_metrics[i]] * poisson_error((double)ticks->record.count), 2);
    join_add(join, chain, portion->place, quantities, spreads);
}

/*
 * Estimates the counts of a block without a twin. Each tick stands for a period of retired instructions, so
 * the block ran ticks * period / instructions times.
 */
static void add_executions(struct join *join, const struct owner_chain *chain, const struct ticks *ticks)
{
    const GArray *shares = decode(join, ticks);
    double executions =
        (double)ticks->record.count * (double)ticks->event->period / MAX(count_instructions(shares), 1);
    struct block_portion portion = {0};

    for (guint i = 0; i < shares->len; i++) {
        const struct share *share = &g_array_index(shares, struct share, i);
        const struct place *place = planner_place(join->planner, ticks->module, ticks->block, share);

        if (portion.place && portion.place != place)
            add_portion(join, chain, &portion, ticks);
        if (portion.place != place)
            portion = (struct block_portion){.place = place, .amounts[QUANTITY_EXECUTIONS] = executions};
        for (int metric = 0; metric < METRIC_COUNT; metric++)
            portion.amounts[metric] += executions * share->amounts[metric];
    }
    if (portion.place)
        add_portion(join, chain, &portion, ticks);
}

static void add_event_ticks(struct join *join, const struct owner_chain *innermost, const struct ticks *ticks)
{
    const uint64_t nothing[QUANTITY_COUNT] = {0};

    for (const struct owner_chain *chain = innermost; chain; chain = chain->outer)
        chain->owner->events[ticks->event->id - 1] += ticks->record.count * ticks->event->period;
    if (!grouping_has_place(&join->grouping))
        join_add(join, innermost, planner_place(join->planner, NULL, NULL, NULL), nothing, NULL);
    if (ticks_are_retired(join->recording, ticks) && ticks_lack_twin(ticks) && ticks->record.count)
        add_executions(join, innermost, ticks);
}

void join_ticks(struct join *join)
{
    for (guint i = 0; i < join->recording->ticks->len; i++) {
        const struct ticks *ticks = join->recording->ticks->pdata[i];
        const struct owner_chain *chain = owners_chain_of_ticks(join->owners, ticks);

        if (!ticks->event && ticks_are_covered(ticks))
            join->ticks += (double)ticks->record.count;
        if (chain && ticks->event)
            add_event_ticks(join, chain, ticks);
        else if (chain)
            add_clock_ticks(join, chain, ticks);
    }
}
