#include "analysis/join/row.h"

enum basis row_basis(const struct recording *recording, const struct row *row)
{
    const struct owner *owner = row->owner;

    if (row->total[QUANTITY_HAS_COUNTS])
        return owner->estimated || row->spreads ? BASIS_ESTIMATED : BASIS_COUNTED;
    if (row->place->foreign || row->total[QUANTITY_TWINLESS_TICKS] || recording->lacks_twins)
        return BASIS_NOT_COUNTED;
    if (!owner->estimated && recording->info.mode != MODE_SAMPLED)
        return BASIS_COUNTED;
    /* A region whose sampled executions counted nothing is estimated to be empty. */
    return owner->reached && !row->place->is_code ? BASIS_ESTIMATED : BASIS_NOT_REACHED;
}

double row_error(const struct recording *recording, const struct row *row, int index)
{
    const struct owner *owner = row->owner;
    struct spread spread = row->spreads ? row->spreads[index] : (struct spread){0};
    double total = (double)row->total[spread_metrics[index]];

    if (!basis_has_counts(row_basis(recording, row)))
        return -1;
    /*
     * Executions that no sample reached, such as those of a rare nested region, are missing from the total.
     * Only their time is known, so they widen the interval by their share of the time.
     */
    if (owner->unreached_cycles > 0)
        spread.components.of[COMPONENT_GUESS] +=
            total * owner->unreached_cycles / MAX(owner->reached_cycles, 1);
    return spread_half_width(&spread, total);
}
