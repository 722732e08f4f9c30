#include "analysis/cti/cti_columns.h"

#include "analysis/cti/cti_figures.h"
#include "analysis/names/brief_path.h"
#include "analysis/report/key_columns.h"
#include "analysis/report/report_columns.h"

static const struct join *join_of(const struct query *query)
{
    return query->context;
}

static bool has_counts(const struct query *query)
{
    return basis_has_counts(row_basis(join_of(query)->recording, query->row));
}

static bool has_targets(const struct query *query)
{
    const struct row *row = query->row;

    return join_of(query)->targets && has_counts(query) && (!row->place->site || row->place->has_cti_patch);
}

static struct target_sums sums_of(const struct query *query)
{
    return targets_of_row(join_of(query)->targets, query->row);
}

static bool falls_short(const struct join *join, const struct row *row)
{
    return targets_fall_short(join->targets, targets_of_row(join->targets, row),
                              category_count(CATEGORY_INDIRECT, row->total));
}

static struct source_line source_of(const struct row *row)
{
    return lines_find(row->place->module->lines, row->place->site);
}

static struct cell get_short_source(const struct query *query)
{
    struct source_line source = source_of(query->row);
    const char *name = source.file ? brief_path(join_of(query)->recording, source.file) : NULL;

    return name ? cell_printf(query, "%s:%u", name, source.line) : cell_empty();
}

static struct cell share_cell(const struct row *row, enum category category, uint64_t whole)
{
    return cell_ratio((double)category_count(category, row->total), (double)whole);
}

CELL_GETTER(get_count, row,
            has_counts(query) ? cell_integer(category_count(query->argument, row->total)) : cell_empty())
CELL_GETTER(get_self, row,
            has_counts(query) ? cell_integer(category_count(query->argument, row->self)) : cell_empty())
CELL_GETTER(get_self_instructions, row,
            has_counts(query) ? cell_integer(row->self[METRIC_INSTRUCTIONS]) : cell_empty())
CELL_GETTER(get_share, row, share_cell(row, query->argument, row->total[METRIC_INSTRUCTIONS]))
CELL_GETTER(get_kind, row, cell_text(metric_name(row->place->transfer)))
CELL_GETTER(get_file, row, source_of(row).file ? cell_text(source_of(row).file) : cell_empty())
CELL_GETTER(get_line, row, source_of(row).file ? cell_integer(source_of(row).line) : cell_empty())
CELL_GETTER(get_direction, row, row->total[QUANTITY_DECIDED] ? get_count(query) : cell_empty())
CELL_GETTER(get_taken_rate, row, share_cell(row, CATEGORY_TAKEN, row->total[QUANTITY_DECIDED]))
CELL_GETTER(get_lower_bounds, row,
            has_targets(query) ? cell_flag(falls_short(join_of(query), row)) : cell_empty())

static struct cell get_figure(const struct query *query)
{
    return has_targets(query) ? target_figure_cell(sums_of(query), query->argument) : cell_empty();
}

static const struct branch_target *target_at(const struct query *query, int rank)
{
    return has_targets(query) ? targets_ranked(join_of(query)->targets, query->row, (guint)rank) : NULL;
}

/* The argument of this and the next three getters is the target's rank. */
static struct cell get_target(const struct query *query)
{
    const struct branch_target *target = target_at(query, query->argument);

    if (!target)
        return cell_empty();
    target_append_name(query->scratch, join_of(query)->recording, target, false);
    return cell_text(query->scratch->str);
}

static struct cell get_target_module(const struct query *query)
{
    const struct branch_target *target = target_at(query, query->argument);

    return target ? cell_text(target_file(target)) : cell_empty();
}

static struct cell get_target_count(const struct query *query)
{
    const struct branch_target *target = target_at(query, query->argument);

    return target ? cell_integer(target->count) : cell_empty();
}

static struct cell get_target_share(const struct query *query)
{
    const struct branch_target *target = target_at(query, query->argument);

    return target ? cell_ratio((double)target->count, (double)sums_of(query).traced) : cell_empty();
}

/* Lists the most frequent targets with their shares, for people. The argument says how many. */
static struct cell get_hottest(const struct query *query)
{
    const struct branch_target *target = NULL;

    for (int rank = 0; rank < query->argument && (target = target_at(query, rank)); rank++) {
        g_string_append(query->scratch, rank ? ", " : "");
        target_append_name(query->scratch, join_of(query)->recording, target, true);
        g_string_append_printf(query->scratch, " %.1f%%",
                               100 * (double)target->count / (double)sums_of(query).traced);
    }
    return cell_text(query->scratch->str);
}

static const char *keep_printf(struct table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

static const char *keep_printf(struct table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return table_keep(table, text);
}

/* A row by site is one instruction, so its instructions are its executions. */
static void add_site_columns(struct table *table, const struct join *join)
{
    const struct column description[] = {
        {"file", NULL, UNIT_PATH, get_file, 0},
        {"line", NULL, UNIT_ID, get_line, 0},
        {NULL, "source", UNIT_PATH, get_short_source, 0},
        {"kind", "kind", UNIT_TEXT, get_kind, 0},
    };
    const struct column figures[] = {
        {"taken", NULL, UNIT_COUNT, get_direction, CATEGORY_TAKEN},
        {"not_taken", NULL, UNIT_COUNT, get_direction, CATEGORY_NOT_TAKEN},
        {"taken_rate", "taken", UNIT_SHARE, get_taken_rate, 0},
        {"targets", join->targets ? "targets" : NULL, UNIT_COUNT, get_figure, TARGET_FIGURE_TARGETS},
        {"traced", NULL, UNIT_COUNT, get_figure, TARGET_FIGURE_TRACED},
        {"repeats", NULL, UNIT_COUNT, get_figure, TARGET_FIGURE_REPEATS},
        {"repeat_rate", join->targets ? "repeat rate" : NULL, UNIT_SHARE, get_figure,
         TARGET_FIGURE_REPEAT_RATE},
    };

    TABLE_ADD_COLUMNS(table, description);
    report_add_instructions(table, join, "executions");
    TABLE_ADD_COLUMNS(table, figures);
    if (join->grouping.by[BY_REGION])
        table_add_column(table,
                         (struct column){"self_executions", NULL, UNIT_COUNT, get_self_instructions, 0});
}

static void add_hottest(struct table *table, const struct join *join, int hottest)
{
    for (int rank = 0; rank < hottest; rank++) {
        const struct column columns[] = {
            {keep_printf(table, "target_%d", rank + 1), NULL, UNIT_TEXT, get_target, rank},
            {keep_printf(table, "target_%d_module", rank + 1), NULL, UNIT_PATH, get_target_module, rank},
            {keep_printf(table, "target_%d_count", rank + 1), NULL, UNIT_COUNT, get_target_count, rank},
            {keep_printf(table, "target_%d_share", rank + 1), NULL, UNIT_SHARE, get_target_share, rank},
        };

        TABLE_ADD_COLUMNS(table, columns);
    }
    if (join->targets && hottest)
        table_add_column(table, (struct column){NULL, "hottest targets", UNIT_TEXT, get_hottest, hottest});
}

/* Any other row has a count and a share for each category. */
static void add_kind_columns(struct table *table, const struct join *join)
{
    report_add_instructions(table, join, "instructions");
    for (const struct category_info *info = categories; info < categories + CATEGORY_COUNT; info++) {
        const char *heading = info->category == CATEGORY_TRANSFERS ? info->name : NULL;

        table_add_column(table, (struct column){info->name, heading, UNIT_COUNT, get_count, info->category});
    }
    for (const struct category_info *info = categories; info < categories + CATEGORY_COUNT; info++)
        table_add_column(table, (struct column){keep_printf(table, "%s_share", info->name), info->heading,
                                                UNIT_SHARE, get_share, info->category});
    add_target_figures(table, get_figure, false);
    if (join->targets)
        table_find_column(table, "repeat_rate", NULL)->heading = "repeat rate";
    if (!join->grouping.by[BY_REGION])
        return;
    table_add_column(table, (struct column){"self_instructions", NULL, UNIT_COUNT, get_self_instructions, 0});
    for (const struct category_info *info = categories; info < categories + CATEGORY_COUNT; info++)
        table_add_column(table, (struct column){keep_printf(table, "self_%s", info->name), NULL, UNIT_COUNT,
                                                get_self, info->category});
}

static bool some_row_falls_short(const struct join *join)
{
    for (guint i = 0; join->targets && i < join->rows.items->len; i++) {
        if (falls_short(join, join->rows.items->pdata[i]))
            return true;
    }
    return false;
}

void cti_add_columns(struct table *table, const struct join *join, unsigned hottest)
{
    bool by_site = join->grouping.by[BY_SITE];

    report_add_key_columns(table, join);
    (by_site ? add_site_columns : add_kind_columns)(table, join);
    table_add_column(table,
                     (struct column){"lower_bounds", some_row_falls_short(join) ? "lower bounds" : NULL,
                                     UNIT_FLAG, get_lower_bounds, 0});
    report_add_trust_columns(table, join);
    if (by_site)
        add_hottest(table, join, (int)hottest);
}
