#include "analysis/join/join.h"

#include "analysis/join/branch_targets.h"
#include "analysis/join/join_counts.h"
#include "analysis/join/join_estimates.h"
#include "analysis/join/join_ticks.h"

static void free_row(void *row)
{
    g_free(((struct row *)row)->spreads);
    g_free(row);
}

/*
 * Marks what is affected by counters that had to be left out (see sums_unexplained()). The rows of other
 * functions are not affected, but any row by line or by opcode may be. join_counts.c has dealt with a
 * grouping that has no place.
 */
static void account_for_unexplained(struct join *join)
{
    /* A damaged module lacks its markers' names and its ticks, even if it counted nothing. */
    for (guint i = 0; i < join->recording->modules->len; i++)
        join->owners->is_incomplete |=
            ((const struct module *)join->recording->modules->pdata[i])->is_damaged;
    if (sums_unexplained(join->sums) == 0)
        return;
    join->owners->is_incomplete = true;
    if (!grouping_has_place(&join->grouping) || grouping_has_function(&join->grouping))
        return;
    for (guint i = 0; i < join->rows.items->len; i++)
        ((struct row *)join->rows.items->pdata[i])->total[QUANTITY_INEXACT] = 1;
}

static bool make_rows(struct join *join, GError **error)
{
    const struct recording *recording = join->recording;
    size_t self_size = join->grouping.by[BY_REGION] ? QUANTITY_COUNT * sizeof(uint64_t) : 0;

    join->owners = owners_new(recording, &join->grouping);
    join->sums = sums_new(recording, join->planner);
    join->ran_other_code = recording_is_annotated_only(recording) && any_process_is_whole(recording);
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
        join->targets = targets_new(join->owners, join->planner);
    return g_steal_pointer(&join);
}

struct join *join_new_by(const struct recording *recording, const char *list, GError **error)
{
    struct grouping grouping;

    return grouping_parse(list, &grouping, error) ? join_new(recording, &grouping, error) : NULL;
}

bool join_refresh(struct join *join, GError **error)
{
    keyed_list_clear(&join->rows);
    sums_free(join->sums);
    owners_free(join->owners);
    join->cut_off = 0;
    join->ticks = 0;
    join->uncounted_calls = join->pointer_calls = 0;
    planner_extend(join->planner, join->recording);
    return make_rows(join, error);
}

bool join_regroup(struct join *join, const char *list, GError **error)
{
    return grouping_parse(list, &join->grouping, error) && join_refresh(join, error);
}

void join_free(struct join *join)
{
    if (!join)
        return;
    targets_free(join->targets);
    keyed_list_clear(&join->rows);
    sums_free(join->sums);
    planner_free(join->planner);
    owners_free(join->owners);
    g_free(join);
}
