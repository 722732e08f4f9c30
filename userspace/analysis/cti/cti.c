#include "analysis/cti/cti.h"

#include "analysis/cti/cti_columns.h"
#include "analysis/cti/cti_figures.h"

#include <inttypes.h>

/* A row of the summary. */
struct category_total {
    const char *name;
    uint64_t count;
    bool is_indirect;
    struct target_sums sums;
    uint64_t short_sites; /* its sites for which targets_fall_short() */
};

struct cti {
    struct join *join;
    struct join *sites; /* a second join, by site alone, for the summary's targets; NULL if `join` serves */
    bool has_counts;
    bool has_unrecorded_sites; /* some indirect sites ran whose targets are never recorded */
    struct category_total instructions;
    struct category_total totals[CATEGORY_COUNT];
};

/* By region, only each row's own counts are summed, or nested regions would be counted twice. */
static void sum_counts(struct cti *cti, const struct join *join)
{
    uint64_t quantities[QUANTITY_COUNT] = {0};

    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];
        const uint64_t *own = join->grouping.by[BY_REGION] ? row->self : row->total;

        for (int j = 0; j < QUANTITY_COUNT; j++)
            quantities[j] += own[j];
    }
    cti->has_counts = quantities[QUANTITY_HAS_COUNTS] ||
                      (!join->recording->lacks_twins && join->recording->info.mode == MODE_EXACT);
    cti->instructions =
        (struct category_total){.name = "instructions", .count = quantities[METRIC_INSTRUCTIONS]};
    for (int i = 0; i < CATEGORY_COUNT; i++) {
        enum category category = categories[i].category;

        cti->totals[category] = (struct category_total){
            .name = categories[i].name,
            .count = category_count(category, quantities),
            .is_indirect = category_is_indirect(category),
        };
    }
}

/* `sites` is a join by site alone, so each site is in exactly one row. */
static void sum_targets(struct cti *cti, const struct join *sites)
{
    for (guint i = 0; i < sites->rows.items->len; i++) {
        const struct row *row = sites->rows.items->pdata[i];
        enum metric kind = row->place->transfer;

        if (!metric_is_indirect(kind))
            continue;

        struct target_sums sums = targets_of_row(sites->targets, row);
        cti->has_unrecorded_sites |= !row->place->has_cti_patch;
        for (enum category category = 0; category < CATEGORY_COUNT; category++) {
            if (!category_holds(category, kind))
                continue;
            target_sums_add(&cti->totals[category].sums, sums);
            cti->totals[category].short_sites += targets_fall_short(sites->targets, sums, row->total[kind]);
        }
    }
}

struct cti *cti_new(const struct recording *recording, const struct grouping *grouping, GError **error)
{
    static const struct grouping by_site = {
        .by[BY_SITE] = true, .order = {BY_SITE}, .count = 1, .of_transfers = true};
    g_autoptr(Cti) cti = g_new0(struct cti, 1);
    bool needs_sites = recording->info.has_targets && !(grouping->count == 1 && grouping->by[BY_SITE]);

    if (!(cti->join = join_new(recording, grouping, error)) ||
        (needs_sites && !(cti->sites = join_new(recording, &by_site, error))))
        return NULL;
    sum_counts(cti, cti->join);
    if (recording->info.has_targets)
        sum_targets(cti, needs_sites ? cti->sites : cti->join);
    return g_steal_pointer(&cti);
}

void cti_free(struct cti *cti)
{
    if (!cti)
        return;
    join_free(cti->join);
    join_free(cti->sites);
    g_free(cti);
}

static const struct cti *cti_of(const struct query *query)
{
    return query->context;
}

static bool has_targets(const struct query *query)
{
    return cti_of(query)->join->targets && ((const struct category_total *)query->row)->is_indirect;
}

CELL_GETTER(get_kind, category_total, cell_text(category_total->name))
CELL_GETTER(get_count, category_total,
            cti_of(query)->has_counts ? cell_integer(category_total->count) : cell_empty())
CELL_GETTER(get_share, category_total,
            cell_ratio((double)category_total->count, (double)cti_of(query)->instructions.count))
CELL_GETTER(get_figure, category_total,
            has_targets(query) ? target_figure_cell(category_total->sums, query->argument) : cell_empty())
CELL_GETTER(get_lower_bounds, category_total,
            has_targets(query) ? cell_flag(category_total->short_sites) : cell_empty())

static void add_summary(struct document *document, const struct cti *cti)
{
    static const struct column columns[] = {
        {"kind", "kind", UNIT_TEXT, get_kind, 0},
        {"executions", "executions", UNIT_COUNT, get_count, 0},
        {"share", "share", UNIT_SHARE, get_share, 0},
    };
    struct table *table = document_add_table(document, "summary", cti);

    TABLE_ADD_COLUMNS(table, columns);
    add_target_figures(table, get_figure, cti->join->targets);
    table_add_column(table, (struct column){"lower_bounds", NULL, UNIT_FLAG, get_lower_bounds, 0});
    g_ptr_array_add(table->rows, (void *)&cti->instructions);
    for (int i = 0; i < CATEGORY_COUNT; i++) {
        const struct category_total *total = &cti->totals[categories[i].category];

        if (total->count || categories[i].category != CATEGORY_UNKNOWN_DIRECTION)
            g_ptr_array_add(table->rows, (void *)total);
    }
}

static void add_notices(struct document *document, const struct cti *cti)
{
    const struct join *join = cti->join;
    uint64_t unknown = cti->totals[CATEGORY_UNKNOWN_DIRECTION].count;
    uint64_t short_sites = cti->totals[CATEGORY_INDIRECT].short_sites;

    if (unknown)
        document_add_notice(
            document, "unknown_direction",
            "Conditional branches that count as neither taken nor not taken, because they are in "
            "inline assembly or in code without a twin: %" PRIu64 ".",
            unknown);
    if (!join->targets) {
        document_add_notice(
            document, "no_targets",
            "For the targets of indirect jumps, indirect calls and returns, use dbmbpf record --cti.");
        return;
    }
    if (short_sites || targets_overflowed(join->targets))
        document_add_notice(
            document, "lower_bounds",
            "Targets and repeats are lower bounds. Sites at which some transfers have no known "
            "target: %" PRIu64 ".%s%s",
            short_sites, targets_overflowed(join->targets) ? " A thread's table of targets was full." : "",
            cti->has_unrecorded_sites
                ? " Those of inline assembly, or of code without a twin, are not recorded."
                : "");
}

struct document *cti_document(const struct cti *cti, unsigned hottest, struct table **rows)
{
    const struct join *join = cti->join;
    struct document *document = report_start(join);

    add_summary(document, cti);
    add_notices(document, cti);
    *rows = document_add_table(document, REPORT_ROWS, join);
    cti_add_columns(*rows, join, hottest);
    for (guint i = 0; i < join->rows.items->len; i++) {
        if (join_shows_row(join, join->rows.items->pdata[i]))
            g_ptr_array_add((*rows)->rows, join->rows.items->pdata[i]);
    }
    return document;
}

const char *cti_order(const struct grouping *grouping)
{
    return grouping->by[BY_SITE] ? "executions" : "transfers";
}
