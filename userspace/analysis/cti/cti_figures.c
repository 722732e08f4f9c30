#include "analysis/cti/cti_figures.h"

/*
 * One target in this many may be missing without a warning. A thread can end, or counting can stop, between a
 * block's counter and the transfer at its end.
 */
#define MISSING_ONE_IN 1000

G_STATIC_ASSERT(METRIC_COND + CATEGORY_RETURN == METRIC_RETURN);

const struct category_info categories[CATEGORY_COUNT] = {
    {CATEGORY_TRANSFERS, "transfers", NULL},
    {CATEGORY_COND, "cond", NULL},
    {CATEGORY_TAKEN, "cond_taken", "taken"},
    {CATEGORY_NOT_TAKEN, "cond_not_taken", "not taken"},
    {CATEGORY_UNKNOWN_DIRECTION, "cond_unknown", NULL},
    {CATEGORY_JUMP, "jump", "jump"},
    {CATEGORY_CALL, "call", "call"},
    {CATEGORY_INDIRECT_JUMP, "indirect_jump", "ind. jump"},
    {CATEGORY_INDIRECT_CALL, "indirect_call", "ind. call"},
    {CATEGORY_RETURN, "return", "return"},
    {CATEGORY_INDIRECT_JUMP_OR_CALL, "indirect_jump_or_call", NULL},
    {CATEGORY_INDIRECT, "indirect", NULL},
};

bool category_holds(enum category category, enum metric kind)
{
    switch (category) {
    case CATEGORY_INDIRECT_JUMP_OR_CALL:
        return kind == METRIC_INDIRECT_JUMP || kind == METRIC_INDIRECT_CALL;
    case CATEGORY_INDIRECT:
        return metric_is_indirect(kind);
    case CATEGORY_TRANSFERS:
        return metric_is_transfer(kind);
    default:
        return category <= CATEGORY_RETURN && kind == METRIC_COND + category;
    }
}

bool category_is_indirect(enum category category)
{
    if (category <= CATEGORY_RETURN)
        return metric_is_indirect(METRIC_COND + category);
    return category == CATEGORY_INDIRECT_JUMP_OR_CALL || category == CATEGORY_INDIRECT;
}

uint64_t category_count(enum category category, const uint64_t *quantities)
{
    /* Estimates need not agree with each other, and nor do counters that were read in mid-flight. */
    uint64_t decided = MIN(quantities[QUANTITY_DECIDED], quantities[METRIC_COND]);
    uint64_t taken = MIN(quantities[QUANTITY_TAKEN], decided);
    uint64_t count = 0;

    switch (category) {
    case CATEGORY_TAKEN:
        return taken;
    case CATEGORY_NOT_TAKEN:
        return decided - taken;
    case CATEGORY_UNKNOWN_DIRECTION:
        return quantities[METRIC_COND] - decided;
    default:
        for (enum metric kind = METRIC_COND; kind <= METRIC_RETURN; kind++)
            count += category_holds(category, kind) ? quantities[kind] : 0;
        return count;
    }
}

bool targets_fall_short(const struct branch_targets *targets, struct target_sums sums, uint64_t executions)
{
    uint64_t allowance = targets_overflowed(targets) ? 0 : executions / MISSING_ONE_IN;

    return sums.traced < executions - allowance;
}

struct cell target_figure_cell(struct target_sums sums, enum target_figure figure)
{
    switch (figure) {
    case TARGET_FIGURE_TRACED:
        return cell_integer(sums.traced);
    case TARGET_FIGURE_SITES:
        return cell_integer(sums.sites);
    case TARGET_FIGURE_TARGETS:
        return cell_integer(sums.targets);
    case TARGET_FIGURE_MEAN_TARGETS:
        return cell_ratio((double)sums.targets, (double)sums.sites);
    case TARGET_FIGURE_MOST_TARGETS:
        return cell_integer(sums.most_targets);
    case TARGET_FIGURE_REPEATS:
        return cell_integer(sums.repeats);
    default:
        return cell_ratio((double)sums.repeats, (double)sums.traced);
    }
}

void add_target_figures(struct table *table, cell_getter *get, bool shown)
{
    const struct column columns[] = {
        {"sites", shown ? "sites" : NULL, UNIT_COUNT, get, TARGET_FIGURE_SITES},
        {"mean_targets", shown ? "mean targets" : NULL, UNIT_COUNT, get, TARGET_FIGURE_MEAN_TARGETS},
        {"most_targets", shown ? "most targets" : NULL, UNIT_COUNT, get, TARGET_FIGURE_MOST_TARGETS},
        {"traced", NULL, UNIT_COUNT, get, TARGET_FIGURE_TRACED},
        {"repeats", NULL, UNIT_COUNT, get, TARGET_FIGURE_REPEATS},
        {"repeat_rate", shown ? "repeat rate" : NULL, UNIT_SHARE, get, TARGET_FIGURE_REPEAT_RATE},
    };

    TABLE_ADD_COLUMNS(table, columns);
}
