/*
 * Programs get every figure, in a fixed order: the add_*() functions add those columns. People get a few of
 * them, chosen by the grouping and by what the rows hold: the show_*() functions add those again, with
 * headings.
 */

#include "analysis/report/report_columns.h"

#include "analysis/report/key_columns.h"

#include <string.h>

static const struct join *join_of(const struct query *query)
{
    return query->context;
}

static const struct recording_info *info_of(const struct query *query)
{
    return &join_of(query)->recording->info;
}

static enum basis basis_of(const struct query *query)
{
    return row_basis(join_of(query)->recording, query->row);
}

static struct cell integer_if(bool known, uint64_t value)
{
    return known ? cell_integer(value) : cell_empty();
}

/* A row without counts has empty cells, and not zeros. */
static struct cell count_cell(const struct query *query, uint64_t count)
{
    return integer_if(basis_has_counts(basis_of(query)), count);
}

static struct cell bytes_per(const struct query *query, double divisor)
{
    const struct row *row = query->row;

    return basis_has_counts(basis_of(query)) ? cell_ratio((double)row->total[METRIC_BYTES], divisor)
                                             : cell_empty();
}

static struct cell get_calls(const struct query *query)
{
    const struct row *row = query->row;
    bool has_twin = row->place->function && row->place->function->refusal == NOTE_COUNTED;

    return has_twin ? count_cell(query, row->total[QUANTITY_CALLS]) : cell_empty();
}

/* The argument of this and the next getter is an index into `spread_metrics`. */
static struct cell get_error(const struct query *query)
{
    double error = row_error(join_of(query)->recording, query->row, query->argument);

    return integer_if(error >= 0, round_count(error));
}

static struct cell get_relative_error(const struct query *query)
{
    const struct row *row = query->row;
    double error = row_error(join_of(query)->recording, row, query->argument);

    if (basis_of(query) != BASIS_ESTIMATED)
        return cell_text("");
    return error < 0 ? cell_text("±?")
                     : cell_ratio(error, MAX((double)row->total[spread_metrics[query->argument]], 1));
}

/* The argument is true in the column for people, which marks only the rows that have no counts. */
static struct cell get_basis(const struct query *query)
{
    static const char *const names[][2] = {
        [BASIS_COUNTED] = {"counted", ""},
        [BASIS_ESTIMATED] = {"estimated", ""},
        [BASIS_NOT_REACHED] = {"not_reached", "not reached"},
        [BASIS_NOT_COUNTED] = {"not_counted", "not counted"},
    };

    return cell_text(names[basis_of(query)][query->argument]);
}

static struct cell ticks_cell(const struct query *query, uint64_t parts)
{
    return integer_if(info_of(query)->tick_hz, parts / TICK_PARTS);
}

static bool is_region(const struct row *row)
{
    return row->owner->region != REGION_NONE;
}

/* Flags in the argument of a column of percentiles. */
enum {
    P50 = 0,
    P99 = 1,
    PROBED = 2
};

static struct cell percentile_cell(const struct owner *owner, int which)
{
    const struct percentiles *percentiles = which & PROBED ? &owner->probed_latency : &owner->latency;

    return integer_if(percentiles->known, which & P99 ? percentiles->p99_ns : percentiles->p50_ns);
}

CELL_GETTER(get_total, row, count_cell(query, row->total[query->argument]))
CELL_GETTER(get_self, row, count_cell(query, row->self[query->argument]))
CELL_GETTER(get_with_copies, row, count_cell(query, row_bytes_with_copies(row, query->argument)))
CELL_GETTER(get_ticks, row, ticks_cell(query, row->total[query->argument]))
CELL_GETTER(get_self_ticks, row, ticks_cell(query, row->self[QUANTITY_TICKS]))
CELL_GETTER(get_time_share, row,
            cell_ratio((double)row->total[QUANTITY_TICKS] / TICK_PARTS, join_of(query)->ticks))
CELL_GETTER(get_event, row, cell_integer(row->owner->events[query->argument]))
CELL_GETTER(get_counted_exactly, row, cell_flag(row_is_counted_exactly(join_of(query)->recording, row)))
CELL_GETTER(get_exact, row, cell_flag(row_is_exact(join_of(query)->recording, row)))

CELL_GETTER(get_entries, row, integer_if(is_region(row), row->owner->entries))
CELL_GETTER(get_probed_entries, row, integer_if(is_region(row), row->owner->probed_entries))
CELL_GETTER(get_time, row, integer_if(!is_region(row) || info_of(query)->tsc_hz, row->owner->time_ns))
CELL_GETTER(get_self_time, row,
            integer_if(is_region(row) && info_of(query)->tsc_hz, row->owner->self_time_ns))
CELL_GETTER(get_percentile, row, percentile_cell(row->owner, query->argument))
CELL_GETTER(get_per_entry, row, bytes_per(query, (double)row->owner->entries))
CELL_GETTER(get_bandwidth, row, bytes_per(query, (double)row->owner->time_ns / 1e9))

/* What at least one row has. This decides which columns people are shown. */
struct row_traits {
    bool counts; /* also true if there are no rows */
    bool estimates;
    bool gaps;    /* a row has no counts */
    bool inexact; /* a row was counted, but not exactly */
};

static struct row_traits find_row_traits(const struct join *join)
{
    struct row_traits traits = {.counts = join->rows.items->len == 0};

    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];
        enum basis basis = row_basis(join->recording, row);

        if (!join_shows_row(join, row))
            continue;
        traits.counts |= basis_has_counts(basis);
        traits.estimates |= basis == BASIS_ESTIMATED;
        traits.gaps |= !basis_has_counts(basis);
        traits.inexact |= basis == BASIS_COUNTED && !row_is_exact(join->recording, row);
    }
    return traits;
}

static void add_metrics(struct table *table, const char *prefix, cell_getter *get)
{
    for (int i = 0; i < METRIC_COUNT; i++) {
        g_autofree char *name = g_strconcat(prefix, metric_name(i), NULL);

        table_add_column(table, (struct column){table_keep(table, name), NULL, metric_unit(i), get, i});
    }
}

static void add_errors(struct table *table)
{
    for (int i = 0; i < SPREAD_COUNT; i++) {
        g_autofree char *name = g_strconcat(metric_name(spread_metrics[i]), "_error", NULL);

        table_add_column(table, (struct column){table_keep(table, name), NULL, metric_unit(spread_metrics[i]),
                                                get_error, i});
    }
}

/* Adds a column for each perf event. Events are summed only by owner, so rows with a place have none. */
static void add_events(struct table *table, const struct join *join)
{
    const GPtrArray *events = join->recording->events;

    for (guint i = 0; !grouping_has_place(&join->grouping) && i < events->len; i++) {
        const struct recording_event *event = events->pdata[i];
        g_autofree char *name = g_strconcat("event_", event->name, NULL);
        const char *plain = table_keep(table, g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_'));

        table_add_column(table,
                         (struct column){plain, event->is_instructions ? "retired" : plain + strlen("event_"),
                                         UNIT_COUNT, get_event, (int)i});
    }
}

static const struct column timing_columns[] = {
    {"time_ns", NULL, UNIT_NANOSECONDS, get_time, 0},
    {"p50_ns", NULL, UNIT_NANOSECONDS, get_percentile, P50},
    {"p99_ns", NULL, UNIT_NANOSECONDS, get_percentile, P99},
    {"bytes_per_second", NULL, UNIT_BYTES_PER_SECOND, get_bandwidth, 0},
    {"probed_entries", NULL, UNIT_COUNT, get_probed_entries, 0},
    {"probed_p50_ns", NULL, UNIT_NANOSECONDS, get_percentile, PROBED | P50},
    {"probed_p99_ns", NULL, UNIT_NANOSECONDS, get_percentile, PROBED | P99},
    {"self_time_ns", NULL, UNIT_NANOSECONDS, get_self_time, 0},
};

static void add_trust(struct table *table)
{
    table_add_column(table, (struct column){"basis", NULL, UNIT_TEXT, get_basis, false});
    table_add_column(table, (struct column){"exact", NULL, UNIT_FLAG, get_exact, 0});
    table_add_column(table, (struct column){"counted_exactly", NULL, UNIT_FLAG, get_counted_exactly, 0});
}

static void add_figures(struct table *table, const struct grouping *grouping)
{
    bool by_region = grouping->by[BY_REGION];
    bool whole_blocks = !grouping_splits_blocks(grouping);

    add_metrics(table, "", get_total);
    add_errors(table);
    if (whole_blocks && grouping->by[BY_BLOCK])
        table_add_column(table,
                         (struct column){"executions", NULL, UNIT_COUNT, get_total, QUANTITY_EXECUTIONS});
    else if (whole_blocks && grouping->by[BY_FUNCTION])
        table_add_column(table, (struct column){"calls", NULL, UNIT_COUNT, get_calls, 0});
    if (by_region) {
        table_add_column(table, (struct column){"entries", NULL, UNIT_COUNT, get_entries, 0});
        table_add_column(table, (struct column){"bytes_per_entry", NULL, UNIT_BYTES, get_per_entry, 0});
    }
    if (by_region && !grouping_has_place(grouping))
        TABLE_ADD_COLUMNS(table, timing_columns);
    if (by_region)
        add_metrics(table, "self_", get_self);
    if (by_region && whole_blocks)
        table_add_column(table, (struct column){"self_ticks", NULL, UNIT_COUNT, get_self_ticks, 0});
    if (whole_blocks)
        table_add_column(table, (struct column){"ticks", NULL, UNIT_COUNT, get_ticks, QUANTITY_TICKS});
    if (!grouping->by[BY_OP])
        table_add_column(table, (struct column){"time_share", NULL, UNIT_SHARE, get_time_share, 0});
    if (!grouping_has_place(grouping))
        table_add_column(
            table, (struct column){"uncounted_ticks", NULL, UNIT_COUNT, get_ticks, QUANTITY_UNCOUNTED_TICKS});
    add_trust(table);
}

/* Adds a column for people with the values of the column `name`, if the table has that. */
static void show(struct table *table, const char *name, const char *heading)
{
    const struct column *found = table_find_column(table, name, NULL);

    if (found)
        table_add_column(table, (struct column){NULL, heading, found->unit, found->get, found->argument});
}

static void show_counts(struct table *table, bool timed, bool with_errors)
{
    show(table, "calls", "calls");
    show(table, "executions", "executions");
    show(table, "instructions", "instructions");
    if (with_errors)
        table_add_column(table,
                         (struct column){NULL, "", UNIT_ERROR, get_relative_error, SPREAD_INSTRUCTIONS});
    if (!timed) {
        show(table, "loads", "loads");
        show(table, "stores", "stores");
    }
    table_add_column(table, (struct column){NULL, "read", UNIT_BYTES, get_with_copies, METRIC_READ_BYTES});
    table_add_column(table,
                     (struct column){NULL, "written", UNIT_BYTES, get_with_copies, METRIC_WRITTEN_BYTES});
    show(table, "bytes", "bytes");
    if (with_errors)
        table_add_column(table, (struct column){NULL, "", UNIT_ERROR, get_relative_error, SPREAD_BYTES});
    show(table, "bytes_per_entry", "per entry");
    show(table, "bytes_per_second", "bandwidth");
}

static void show_figures(struct table *table, const struct join *join, struct row_traits traits)
{
    bool timed = join->grouping.by[BY_REGION] && !grouping_has_place(&join->grouping);

    if (timed)
        show(table, "entries", "entries");
    show(table, "time_ns", "time");
    show(table, "p50_ns", "p50");
    show(table, "p99_ns", "p99");
    if (traits.counts)
        show_counts(table, timed, traits.estimates);
    if (join->recording->info.tick_hz && (!timed || !traits.counts)) {
        show(table, "ticks", "ticks");
        show(table, "time_share", "share");
    }
}

static void show_trust(struct table *table, struct row_traits traits)
{
    if (traits.inexact)
        show(table, "exact", "exact");
    if (traits.gaps)
        table_add_column(table, (struct column){NULL, "", UNIT_TEXT, get_basis, true});
}

void report_add_columns(struct table *table, const struct join *join)
{
    struct row_traits traits = find_row_traits(join);

    report_add_key_columns(table, join);
    add_figures(table, &join->grouping);
    show_figures(table, join, traits);
    add_events(table, join);
    show_trust(table, traits);
}

void report_add_instructions(struct table *table, const struct join *join, const char *name)
{
    g_autofree char *error = g_strconcat(name, "_error", NULL);

    table_add_column(table, (struct column){name, name, UNIT_COUNT, get_total, METRIC_INSTRUCTIONS});
    table_add_column(
        table, (struct column){table_keep(table, error), NULL, UNIT_COUNT, get_error, SPREAD_INSTRUCTIONS});
    if (find_row_traits(join).estimates)
        table_add_column(table,
                         (struct column){NULL, "", UNIT_ERROR, get_relative_error, SPREAD_INSTRUCTIONS});
}

void report_add_trust_columns(struct table *table, const struct join *join)
{
    add_trust(table);
    show_trust(table, find_row_traits(join));
}
