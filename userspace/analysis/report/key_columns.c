#include "analysis/report/key_columns.h"

#include "analysis/names/brief_path.h"
#include "analysis/names/code_cells.h"
#include "arch/instruction.h"

#define UNKNOWN_LINE "(unknown)"

static const struct join *join_of(const struct query *query)
{
    return query->context;
}

static struct cell line_cell(const struct query *query, struct source_line source, bool briefly)
{
    const char *file =
        briefly && source.file ? brief_path(join_of(query)->recording, source.file) : source.file;

    return file ? cell_printf(query, "%s:%u", file, source.line) : cell_text(UNKNOWN_LINE);
}

static struct cell file_cell(const struct query *query, const char *file, bool briefly)
{
    return cell_text(!file ? UNKNOWN_LINE : briefly ? brief_path(join_of(query)->recording, file) : file);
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

CELL_GETTER(get_region, row, cell_text(row->owner->region_name))
CELL_GETTER(get_tid, row, cell_integer(row->owner->thread->record.tid))
CELL_GETTER(get_thread_name, row, cell_text(row->owner->thread->record.name))
CELL_GETTER(get_sharers, row, cell_integer(row->owner->thread->record.sharers))
CELL_GETTER(get_pid, row, cell_integer(row->owner->process->pid))
CELL_GETTER(get_process_name, row, cell_text(row->owner->process->name))
CELL_GETTER(get_host, row, cell_text(row->owner->host))
CELL_GETTER(get_parent, row, parent_cell(query, row->owner->process))
CELL_GETTER(get_still_running, row, cell_flag(row->owner->process->still_running))
CELL_GETTER(get_symbol, row, cell_text(symbol_of(query, row->place)))
CELL_GETTER(get_demangled, row, cell_demangled(query, symbol_of(query, row->place)))
CELL_GETTER(get_block, row, cell_block(query, row->place->function, row->place->block, query->argument))
CELL_GETTER(get_site, row, cell_site(query, row->place->function, row->place->site, query->argument))
CELL_GETTER(get_module, row, cell_text(module_of(row->place)))
CELL_GETTER(get_address, row, address_cell(query, row->place))
CELL_GETTER(get_line, row, line_cell(query, row->place->source, query->argument))
CELL_GETTER(get_file, row, file_cell(query, row->place->source.file, query->argument))
CELL_GETTER(get_op, row, op_cell(query, row->place->op))

/*
 * The columns of each dimension. A second one is only for people: a name beside an ID, or a readable form of
 * the first.
 */
static const struct column key_columns[DIMENSION_COUNT][2] = {
    [BY_REGION] = {{"region", "region", UNIT_TEXT, get_region, 0}},
    [BY_THREAD] = {{"thread", "thread", UNIT_ID, get_tid, 0}, {NULL, "name", UNIT_TEXT, get_thread_name, 0}},
    [BY_PROCESS] = {{"process", "process", UNIT_ID, get_pid, 0},
                    {NULL, "name", UNIT_TEXT, get_process_name, 0}},
    [BY_HOST] = {{"host", "host", UNIT_TEXT, get_host, 0}},
    [BY_FUNCTION] = {{"function", NULL, UNIT_TEXT, get_symbol, 0},
                     {NULL, "function", UNIT_TEXT, get_demangled, 0}},
    [BY_MODULE] = {{"module", NULL, UNIT_PATH, get_module, 0},
                   {NULL, "module", UNIT_TEXT, get_module_name, 0}},
    [BY_FILE] = {{"file", NULL, UNIT_PATH, get_file, false}, {NULL, "file", UNIT_PATH, get_file, true}},
    [BY_BLOCK] = {{"block", NULL, UNIT_TEXT, get_block, false}, {NULL, "block", UNIT_PATH, get_block, true}},
    [BY_LINE] = {{"line", NULL, UNIT_PATH, get_line, false}, {NULL, "line", UNIT_PATH, get_line, true}},
    [BY_OP] = {{"op", "op", UNIT_TEXT, get_op, 0}},
    [BY_SITE] = {{"site", NULL, UNIT_TEXT, get_site, false}, {NULL, "site", UNIT_PATH, get_site, true}},
};

static void add_keys(struct table *table, const struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->count; i++) {
        const struct column *columns = key_columns[grouping->order[i]];

        table_add_columns(table, columns, columns[1].get ? 2 : 1);
    }
}

static bool shows_foreign_code(const struct join *join)
{
    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];

        if (row->place->foreign && join_shows_row(join, row))
            return true;
    }
    return false;
}

/* Adds columns that follow from the keys, such as a thread's process or a function's module. */
static void add_descriptions(struct table *table, const struct join *join)
{
    const bool *by = join->grouping.by;

    if (by[BY_THREAD]) {
        table_add_column(table, (struct column){"thread_name", NULL, UNIT_TEXT, get_thread_name, 0});
        table_add_column(table, (struct column){"sharers", NULL, UNIT_COUNT, get_sharers, 0});
    }
    if (by[BY_THREAD] && !by[BY_PROCESS])
        table_add_column(table, (struct column){"process", NULL, UNIT_ID, get_pid, 0});
    if (by[BY_THREAD] || by[BY_PROCESS])
        table_add_column(table, (struct column){"process_name", NULL, UNIT_TEXT, get_process_name, 0});
    if ((by[BY_THREAD] || by[BY_PROCESS]) && !by[BY_HOST])
        table_add_column(table, (struct column){"host", join->recording->sources->len > 1 ? "host" : NULL,
                                                UNIT_TEXT, get_host, 0});
    if (by[BY_PROCESS]) {
        table_add_column(table, (struct column){"parent", NULL, UNIT_ID, get_parent, 0});
        table_add_column(table, (struct column){"still_running", NULL, UNIT_FLAG, get_still_running, 0});
    }
    if (grouping_has_function(&join->grouping) && !by[BY_FUNCTION])
        table_add_column(table, (struct column){"function", NULL, UNIT_TEXT, get_symbol, 0});
    if (grouping_has_function(&join->grouping)) {
        table_add_column(table, (struct column){"demangled", NULL, UNIT_TEXT, get_demangled, 0});
        if (!by[BY_MODULE])
            table_add_column(table, (struct column){"module", NULL, UNIT_PATH, get_module, 0});
        if (!by[BY_MODULE] && (join->recording->modules->len > 1 || shows_foreign_code(join)))
            table_add_column(table, (struct column){NULL, "module", UNIT_TEXT, get_module_name, 0});
        table_add_column(table, (struct column){"address", NULL, UNIT_TEXT, get_address, 0});
    }
}

void report_add_key_columns(struct table *table, const struct join *join)
{
    add_keys(table, &join->grouping);
    add_descriptions(table, join);
}
