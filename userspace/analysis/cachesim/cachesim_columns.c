#include "analysis/cachesim/cachesim_columns.h"

#include "analysis/report/key_columns.h"
#include "analysis/report/report.h"

/* A column's argument is an enum cache_count or one of these, perhaps with SELF. */
enum {
    FIGURE_ACCESSES = CACHE_COUNTS,
    FIGURE_DRAM_READ_BYTES,
    FIGURE_DRAM_WRITTEN_BYTES,
    FIGURE_DRAM_BYTES,
    SELF = 1 << 8,
};

static const struct cache_rows *rows_of(const struct query *query)
{
    return ((const struct join *)query->context)->caches;
}

static uint64_t figure_of(const uint64_t *counts, int figure, uint64_t line)
{
    uint64_t read = (counts[COUNT_LLC_MISSES] + counts[COUNT_LLC_FETCH_MISSES]) * line;
    uint64_t written = counts[COUNT_DRAM_WRITES] * line;

    switch (figure) {
    case FIGURE_ACCESSES:
        return cache_accesses(counts);
    case FIGURE_DRAM_READ_BYTES:
        return read;
    case FIGURE_DRAM_WRITTEN_BYTES:
        return written;
    case FIGURE_DRAM_BYTES:
        return read + written;
    default:
        return counts[figure];
    }
}

static bool is_of_l2(int figure)
{
    return figure == COUNT_L2_MISSES || figure == COUNT_L2_FETCH_MISSES;
}

static struct cell get_figure(const struct query *query)
{
    const struct cache_rows *cache_rows = rows_of(query);
    const struct cache_figures *figures = cache_rows_find(cache_rows, query->row);
    int figure = query->argument & ~SELF;

    if (!figures || (is_of_l2(figure) && !cache_rows->model->levels[LEVEL_L2].size))
        return cell_empty();
    return cell_integer(
        figure_of(query->argument & SELF ? figures->self : figures->total, figure, cache_rows->model->line));
}

static struct cell get_miss_rate(const struct query *query)
{
    const struct cache_figures *figures = cache_rows_find(rows_of(query), query->row);

    return figures
               ? cell_ratio((double)figures->total[query->argument], (double)cache_accesses(figures->total))
               : cell_empty();
}

static struct cell get_working_set(const struct query *query)
{
    const struct cache_figures *figures = cache_rows_find(rows_of(query), query->row);

    return figures ? cell_integer(figures->working_set->lines * rows_of(query)->model->line) : cell_empty();
}

static uint64_t simulated_instructions(const struct cache_rows *cache_rows, const struct row *row)
{
    const struct cache_figures *figures = cache_rows_find(cache_rows, row);

    return figures ? figures->total[COUNT_INSTRUCTIONS] : 0;
}

CELL_GETTER(get_simulated_share, row,
            cell_ratio((double)simulated_instructions(rows_of(query), row),
                       (double)row->total[METRIC_INSTRUCTIONS]))

static const struct column figure_columns[] = {
    {"instructions", NULL, UNIT_COUNT, get_figure, COUNT_INSTRUCTIONS},
    {"accesses", "accesses", UNIT_COUNT, get_figure, FIGURE_ACCESSES},
    {"loads", NULL, UNIT_COUNT, get_figure, COUNT_LOADS},
    {"stores", NULL, UNIT_COUNT, get_figure, COUNT_STORES},
    {"copied_lines", NULL, UNIT_COUNT, get_figure, COUNT_COPIED_LINES},
    {"l1d_misses", "L1D misses", UNIT_COUNT, get_figure, COUNT_L1D_MISSES},
    {"l2_misses", "L2 misses", UNIT_COUNT, get_figure, COUNT_L2_MISSES},
    {"llc_misses", "LLC misses", UNIT_COUNT, get_figure, COUNT_LLC_MISSES},
    {"l1i_misses", "L1I misses", UNIT_COUNT, get_figure, COUNT_L1I_MISSES},
    {"l2_fetch_misses", NULL, UNIT_COUNT, get_figure, COUNT_L2_FETCH_MISSES},
    {"llc_fetch_misses", NULL, UNIT_COUNT, get_figure, COUNT_LLC_FETCH_MISSES},
    {"tlb_misses", "TLB misses", UNIT_COUNT, get_figure, COUNT_TLB_MISSES},
    {"invalidations", "invalidations", UNIT_COUNT, get_figure, COUNT_INVALIDATIONS},
    {"dram_read_bytes", NULL, UNIT_BYTES, get_figure, FIGURE_DRAM_READ_BYTES},
    {"dram_written_bytes", NULL, UNIT_BYTES, get_figure, FIGURE_DRAM_WRITTEN_BYTES},
    {"dram_bytes", "DRAM", UNIT_BYTES, get_figure, FIGURE_DRAM_BYTES},
};

/* Leaves columns that have nothing to say out of the text table, by taking their headings. */
static void hide_empty_columns(struct table *table, const struct cache_rows *cache_rows)
{
    bool invalidates = false, is_partial = false;

    for (guint i = 0; i < table->rows->len; i++) {
        const struct row *row = table->rows->pdata[i];
        const struct cache_figures *figures = cache_rows_find(cache_rows, row);

        invalidates |= figures && figures->total[COUNT_INVALIDATIONS];
        is_partial |= simulated_instructions(cache_rows, row) < row->total[METRIC_INSTRUCTIONS];
    }
    if (!cache_rows->model->levels[LEVEL_L2].size)
        table_find_column(table, "l2_misses", NULL)->heading = NULL;
    if (!invalidates)
        table_find_column(table, "invalidations", NULL)->heading = NULL;
    if (!is_partial)
        table_find_column(table, "simulated_share", NULL)->heading = NULL;
}

static void add_all_columns(struct table *table, const struct join *join)
{
    static const struct column others[] = {
        {"working_set_bytes", "working set", UNIT_BYTES, get_working_set, 0},
        {"l1d_miss_rate", NULL, UNIT_SHARE, get_miss_rate, COUNT_L1D_MISSES},
        {"llc_miss_rate", NULL, UNIT_SHARE, get_miss_rate, COUNT_LLC_MISSES},
        {"simulated_share", "simulated", UNIT_SHARE, get_simulated_share, 0},
    };

    report_add_key_columns(table, join);
    TABLE_ADD_COLUMNS(table, figure_columns);
    TABLE_ADD_COLUMNS(table, others);
    for (size_t i = 0; join->grouping.by[BY_REGION] && i < G_N_ELEMENTS(figure_columns); i++) {
        const struct column *column = &figure_columns[i];
        g_autofree char *name = g_strconcat("self_", column->name, NULL);

        table_add_column(table, (struct column){table_keep(table, name), NULL, column->unit, get_figure,
                                                column->argument | SELF});
    }
}

void cachesim_add_columns(struct table *table, const struct cache_rows *cache_rows)
{
    add_all_columns(table, cache_rows->join);
    hide_empty_columns(table, cache_rows);
}

bool cachesim_check_column(const struct grouping *grouping, const char *name, GError **error)
{
    g_autoptr(GPtrArray) nothing = g_ptr_array_new();
    struct join join = {
        .recording = &(struct recording){.modules = nothing}, .grouping = *grouping, .rows.items = nothing};
    g_autoptr(Document) document = document_new();
    struct table *table = document_add_table(document, REPORT_ROWS, &join);

    add_all_columns(table, &join);
    return table_find_column(table, name, error);
}
