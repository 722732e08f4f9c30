#include "analysis/join/join_state.h"

static void add_quantities(uint64_t *sum, const uint64_t *quantities)
{
    for (int i = 0; i < QUANTITY_COUNT; i++)
        sum[i] += quantities[i];
}

static void add_spreads(struct row *row, const struct spread *spreads)
{
    if (!row->spreads)
        row->spreads = g_new0(struct spread, SPREAD_COUNT);
    for (int i = 0; i < SPREAD_COUNT; i++) {
        components_add(&row->spreads[i].components, &spreads[i].components, 1);
        row->spreads[i].squares += spreads[i].squares;
    }
}

void join_add(struct join *join, const struct owner_chain *innermost, const struct place *place,
              const uint64_t *quantities, const struct spread *spreads)
{
    /* A row by function or line says nothing of other code, but one by region or module stands for it too. */
    bool marks_rows = grouping_spans_all_code(&join->grouping);
    bool ran_other_code = quantities[QUANTITY_UNCOUNTED_CALLS] || quantities[QUANTITY_POINTER_CALLS] ||
                          quantities[QUANTITY_OTHER_CODE];

    join->uncounted_calls += quantities[QUANTITY_UNCOUNTED_CALLS];
    join->pointer_calls += quantities[QUANTITY_POINTER_CALLS];
    for (const struct owner_chain *chain = innermost; chain; chain = chain->outer) {
        struct row *row = keyed_list_get(&join->rows, KEY((uintptr_t)chain->owner, (uintptr_t)place));

        row->owner = chain->owner;
        row->place = place;
        add_quantities(row->total, quantities);
        row->total[QUANTITY_INEXACT] += innermost->spoiled;
        ran_other_code |= chain->has_other_code;
        join->ran_other_code |= ran_other_code;
        row->lacks_other_code |= ran_other_code && marks_rows;
        if (chain == innermost && join->grouping.by[BY_REGION])
            add_quantities(row->self, quantities);
        if (spreads)
            add_spreads(row, spreads);
    }
}
