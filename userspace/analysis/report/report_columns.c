/* The columns of a report, which docs/report.md describes. */
#include "analysis/mix/instruction.h"
#include "analysis/names/brief_path.h"
#include "analysis/names/code_cells.h"
#include "analysis/report/report.h"

#include <string.h>

#define UNKNOWN_LINE "(unknown)"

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

static struct cell line_cell(const struct query *query, struct source_line source, bool briefly)
{
    const char *file =
        briefly && source.file ? brief_path(join_of(query)->recording, source.file) : source.file;

    return file ? cell_printf(query, "%s:%u", file, source.line) : cell_text(UNKNOWN_LINE);
}

static struct cell op_cell(const struct query *query, uint32_t op)
{
    instruction_append_op(query->scratch, op);
    return cell_text(query->scratch->str);
}

static const char *symbol_of(const struct query *query, const struct place *place)
{
    return place->foreign ? foreign_function(join_of(query)->recording, place->foreign)
                          : place->function->name;
}

static const char *module_of(const struct place *place)
{
    return place->foreign ? foreign_file(place->foreign) : place->module->path;
}

static struct cell get_module_name(const struct query *query)
{
    return cell_text(
        brief_path(join_of(query)->recording, module_of(((const struct row *)query->row)->place)));
}

static struct cell address_cell(const struct query *query, const struct place *place)
{
    if (place->foreign)
        return *place->foreign->record.function ? cell_address(query, place->foreign->record.address)
                                                : cell_empty();
    if (place->site)
        return cell_address(query, place->site);
    return cell_address(query, place->block ? place->block->code.start : place->function->code.start);
}

static struct cell parent_cell(const struct query *query, const struct recording_process *process)
{
    const struct recording_process *parent = recording_parent(join_of(query)->recording, process);

    return parent ? cell_integer(parent->pid) : cell_empty();
}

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

    return has_twin ? count_cell(query, row->total[TALLY_CALLS]) : cell_empty();
}

static struct cell get_error(const struct query *query)
{
    double error = row_error(join_of(query)->recording, query->row, query->argument);

    return integer_if(error >= 0, tally_round(error));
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

/* The argument says whether it is for people. */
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
    return row->scope->region != REGION_NONE;
}

/* The argument of a column of percentiles. */
enum {
    P50 = 0,
    P99 = 1,
    PROBED = 2
};

static struct cell percentile_cell(const struct scope *scope, int which)
{
    const struct percentiles *percentiles = which & PROBED ? &scope->probed_latency : &scope->latency;

    return integer_if(percentiles->known, which & P99 ? percentiles->p99_ns : percentiles->p50_ns);
}

CELL_GETTER(get_region, row, cell_text(row->scope->region_name))
CELL_GETTER(get_tid, row, cell_integer(row->scope->thread->record.tid))
CELL_GETTER(get_thread_name, row, cell_text(row->scope->thread->record.name))
CELL_GETTER(get_sharers, row, cell_integer(row->scope->thread->record.sharers))
CELL_GETTER(get_pid, row, cell_integer(row->scope->process->pid))
CELL_GETTER(get_process_name, row, cell_text(row->scope->process->name))
CELL_GETTER(get_host, row, cell_text(row->scope->host))
CELL_GETTER(get_parent, row, parent_cell(query, row->scope->process))
CELL_GETTER(get_still_running, row, cell_flag(row->scope->process->still_running))
CELL_GETTER(get_symbol, row, cell_text(symbol_of(query, row->place)))
CELL_GETTER(get_demangled, row, cell_demangled(query, symbol_of(query, row->place)))
CELL_GETTER(get_block, row, cell_block(query, row->place->function, row->place->block, query->argument))
CELL_GETTER(get_site, row, cell_site(query, row->place->function, row->place->site, query->argument))
CELL_GETTER(get_module, row, cell_text(module_of(row->place)))
CELL_GETTER(get_address, row, address_cell(query, row->place))
CELL_GETTER(get_line, row, line_cell(query, row->place->source, query->argument))
CELL_GETTER(get_op, row, op_cell(query, row->place->op))

CELL_GETTER(get_total, row, count_cell(query, row->total[query->argument]))
CELL_GETTER(get_self, row, count_cell(query, row->self[query->argument]))
CELL_GETTER(get_all_read, row,
            count_cell(query, row->total[METRIC_READ_BYTES] + row->total[METRIC_COPY_READ_BYTES]))
CELL_GETTER(get_all_written, row,
            count_cell(query, row->total[METRIC_WRITTEN_BYTES] + row->total[METRIC_COPY_WRITTEN_BYTES]))
CELL_GETTER(get_ticks, row, ticks_cell(query, row->total[query->argument]))
CELL_GETTER(get_self_ticks, row, ticks_cell(query, row->self[TALLY_TICKS]))
CELL_GETTER(get_time_share, row,
            cell_ratio((double)row->total[TALLY_TICKS] / TICK_PARTS, join_of(query)->ticks))
CELL_GETTER(get_event, row, cell_integer(row->scope->events[query->argument]))
CELL_GETTER(get_exact, row, cell_flag(row_is_exact(join_of(query)->recording, row)))

CELL_GETTER(get_entries, row, integer_if(is_region(row), row->scope->entries))
CELL_GETTER(get_probed_entries, row, integer_if(is_region(row), row->scope->probed_entries))
CELL_GETTER(get_time, row, integer_if(!is_region(row) || info_of(query)->tsc_hz, row->scope->time_ns))
CELL_GETTER(get_self_time, row,
            integer_if(is_region(row) && info_of(query)->tsc_hz, row->scope->self_time_ns))
CELL_GETTER(get_percentile, row, percentile_cell(row->scope, query->argument))
CELL_GETTER(get_per_entry, row, bytes_per(query, (double)row->scope->entries))
CELL_GETTER(get_bandwidth, row, bytes_per(query, (double)row->scope->time_ns / 1e9))

/* A second column, where there is one, is for people. */
static const struct column key_columns[DIMENSION_COUNT][2] = {
    [BY_REGION] = {{"region", "region", UNIT_TEXT, get_region, 0}},
    [BY_THREAD] = {{"thread", "thread", UNIT_ID, get_tid, 0}, {NULL, "name", UNIT_TEXT, get_thread_name, 0}},
    [BY_PROCESS] = {{"process", "process", UNIT_ID, get_pid, 0},
                    {NULL, "name", UNIT_TEXT, get_process_name, 0}},
    [BY_HOST] = {{"host", "host", UNIT_TEXT, get_host, 0}},
    [BY_FUNCTION] = {{"function", NULL, UNIT_TEXT, get_symbol, 0},
                     {NULL, "function", UNIT_TEXT, get_demangled, 0}},
    [BY_BLOCK] = {{"block", NULL, UNIT_TEXT, get_block, false}, {NULL, "block", UNIT_PATH, get_block, true}},
    [BY_LINE] = {{"line", NULL, UNIT_PATH, get_line, false}, {NULL, "line", UNIT_PATH, get_line, true}},
    [BY_OP] = {{"op", "op", UNIT_TEXT, get_op, 0}},
    [BY_SITE] = {{"site", NULL, UNIT_TEXT, get_site, false}, {NULL, "site", UNIT_PATH, get_site, true}},
};

static void add(struct table *table, const char *name, const char *heading, enum unit unit, cell_getter *get,
                int argument)
{
    table_add_column(table, (struct column){name, heading, unit, get, argument});
}

static void add_keys(struct table *table, const struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->count; i++) {
        const struct column *columns = key_columns[grouping->order[i]];

        table_add_columns(table, columns, columns[1].get ? 2 : 1);
    }
}

/* What some of the rows have, which decides the columns that people are shown. */
struct survey {
    bool counts;
    bool estimates;
    bool gaps;
    bool doubts;
    bool foreign;
};

static struct survey survey_rows(const struct join *join)
{
    struct survey survey = {.counts = join->rows.items->len == 0};

    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];
        enum basis basis = row_basis(join->recording, row);

        if (!join_shows_row(join, row))
            continue;
        survey.counts |= basis_has_counts(basis);
        survey.estimates |= basis == BASIS_ESTIMATED;
        survey.gaps |= !basis_has_counts(basis);
        survey.doubts |= basis == BASIS_COUNTED && row->total[TALLY_DOUBTS];
        survey.foreign |= row->place->foreign != NULL;
    }
    return survey;
}

static void add_descriptions(struct table *table, const struct join *join, struct survey survey)
{
    const bool *by = join->grouping.by;

    if (by[BY_THREAD]) {
        add(table, "thread_name", NULL, UNIT_TEXT, get_thread_name, 0);
        add(table, "sharers", NULL, UNIT_COUNT, get_sharers, 0);
    }
    if (by[BY_THREAD] && !by[BY_PROCESS])
        add(table, "process", NULL, UNIT_ID, get_pid, 0);
    if (by[BY_THREAD] || by[BY_PROCESS])
        add(table, "process_name", NULL, UNIT_TEXT, get_process_name, 0);
    if ((by[BY_THREAD] || by[BY_PROCESS]) && !by[BY_HOST])
        add(table, "host", join->recording->sources->len > 1 ? "host" : NULL, UNIT_TEXT, get_host, 0);
    if (by[BY_PROCESS]) {
        add(table, "parent", NULL, UNIT_ID, get_parent, 0);
        add(table, "still_running", NULL, UNIT_FLAG, get_still_running, 0);
    }
    if (grouping_has_function(&join->grouping) && !by[BY_FUNCTION])
        add(table, "function", NULL, UNIT_TEXT, get_symbol, 0);
    if (grouping_has_function(&join->grouping)) {
        add(table, "demangled", NULL, UNIT_TEXT, get_demangled, 0);
        add(table, "module", NULL, UNIT_PATH, get_module, 0);
        if (join->recording->modules->len > 1 || survey.foreign)
            add(table, NULL, "module", UNIT_TEXT, get_module_name, 0);
        add(table, "address", NULL, UNIT_TEXT, get_address, 0);
    }
}

static void add_metrics(struct table *table, const char *prefix, cell_getter *get)
{
    for (int i = 0; i < METRIC_COUNT; i++) {
        g_autofree char *name = g_strconcat(prefix, metric_name(i), NULL);

        add(table, table_keep(table, name), NULL, metric_unit(i), get, i);
    }
}

static void add_errors(struct table *table)
{
    for (int i = 0; i < SPREAD_COUNT; i++) {
        g_autofree char *name = g_strconcat(metric_name(spread_metrics[i]), "_error", NULL);

        add(table, table_keep(table, name), NULL, metric_unit(spread_metrics[i]), get_error, i);
    }
}

static void add_events(struct table *table, const struct join *join)
{
    const GPtrArray *events = join->recording->events;

    for (guint i = 0; !grouping_has_place(&join->grouping) && i < events->len; i++) {
        const struct recording_event *event = events->pdata[i];
        g_autofree char *name = g_strconcat("event_", event->name, NULL);
        const char *plain = table_keep(table, g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_'));

        add(table, plain, event->is_instructions ? "retired" : plain + strlen("event_"), UNIT_COUNT,
            get_event, (int)i);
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
    add(table, "basis", NULL, UNIT_TEXT, get_basis, false);
    add(table, "exact", NULL, UNIT_FLAG, get_exact, 0);
}

static void add_figures(struct table *table, const struct grouping *grouping)
{
    bool by_region = grouping->by[BY_REGION];
    bool whole_blocks = !grouping_splits_blocks(grouping);

    add_metrics(table, "", get_total);
    add_errors(table);
    if (whole_blocks && grouping->by[BY_BLOCK])
        add(table, "executions", NULL, UNIT_COUNT, get_total, TALLY_EXECUTIONS);
    else if (whole_blocks && grouping->by[BY_FUNCTION])
        add(table, "calls", NULL, UNIT_COUNT, get_calls, 0);
    if (by_region) {
        add(table, "entries", NULL, UNIT_COUNT, get_entries, 0);
        add(table, "bytes_per_entry", NULL, UNIT_BYTES, get_per_entry, 0);
    }
    if (by_region && !grouping_has_place(grouping))
        TABLE_ADD_COLUMNS(table, timing_columns);
    if (by_region)
        add_metrics(table, "self_", get_self);
    if (by_region && whole_blocks)
        add(table, "self_ticks", NULL, UNIT_COUNT, get_self_ticks, 0);
    if (whole_blocks)
        add(table, "ticks", NULL, UNIT_COUNT, get_ticks, TALLY_TICKS);
    if (!grouping->by[BY_OP])
        add(table, "time_share", NULL, UNIT_SHARE, get_time_share, 0);
    if (!grouping_has_place(grouping))
        add(table, "uncounted_ticks", NULL, UNIT_COUNT, get_ticks, TALLY_UNCOUNTED_TICKS);
    add_trust(table);
}

/* Shows people a column, if the rows have it, after those shown so far. */
static void show(struct table *table, const char *name, const char *heading)
{
    const struct column *found = table_find_column(table, name, NULL);

    if (found)
        add(table, NULL, heading, found->unit, found->get, found->argument);
}

static void show_counts(struct table *table, bool timed, bool with_errors)
{
    show(table, "calls", "calls");
    show(table, "executions", "executions");
    show(table, "instructions", "instructions");
    if (with_errors)
        add(table, NULL, "", UNIT_ERROR, get_relative_error, SPREAD_INSTRUCTIONS);
    if (!timed) {
        show(table, "loads", "loads");
        show(table, "stores", "stores");
    }
    add(table, NULL, "read", UNIT_BYTES, get_all_read, 0);
    add(table, NULL, "written", UNIT_BYTES, get_all_written, 0);
    show(table, "bytes", "bytes");
    if (with_errors)
        add(table, NULL, "", UNIT_ERROR, get_relative_error, SPREAD_BYTES);
    show(table, "bytes_per_entry", "per entry");
    show(table, "bytes_per_second", "bandwidth");
}

static void show_figures(struct table *table, const struct join *join, struct survey survey)
{
    bool timed = join->grouping.by[BY_REGION] && !grouping_has_place(&join->grouping);

    if (timed)
        show(table, "entries", "entries");
    show(table, "time_ns", "time");
    show(table, "p50_ns", "p50");
    show(table, "p99_ns", "p99");
    if (survey.counts)
        show_counts(table, timed, survey.estimates);
    if (join->recording->info.tick_hz && (!timed || !survey.counts)) {
        show(table, "ticks", "ticks");
        show(table, "time_share", "share");
    }
}

static void show_trust(struct table *table, struct survey survey)
{
    if (survey.doubts)
        show(table, "exact", "exact");
    if (survey.gaps)
        add(table, NULL, "", UNIT_TEXT, get_basis, true);
}

void report_add_columns(struct table *table, const struct join *join)
{
    struct survey survey = survey_rows(join);

    add_keys(table, &join->grouping);
    add_descriptions(table, join, survey);
    add_figures(table, &join->grouping);
    show_figures(table, join, survey);
    add_events(table, join);
    show_trust(table, survey);
}

void report_add_key_columns(struct table *table, const struct join *join)
{
    add_keys(table, &join->grouping);
    add_descriptions(table, join, survey_rows(join));
}

void report_add_instructions(struct table *table, const struct join *join, const char *name)
{
    g_autofree char *error = g_strconcat(name, "_error", NULL);

    add(table, name, name, UNIT_COUNT, get_total, METRIC_INSTRUCTIONS);
    add(table, table_keep(table, error), NULL, UNIT_COUNT, get_error, SPREAD_INSTRUCTIONS);
    if (survey_rows(join).estimates)
        add(table, NULL, "", UNIT_ERROR, get_relative_error, SPREAD_INSTRUCTIONS);
}

void report_add_trust_columns(struct table *table, const struct join *join)
{
    add_trust(table);
    show_trust(table, survey_rows(join));
}
