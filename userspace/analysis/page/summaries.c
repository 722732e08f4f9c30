#include "analysis/page/summaries.h"

#include "analysis/cti/cti.h"

#define MAX_OP_ROWS 4000

static const struct column region_column[] = {{"in_region", NULL, UNIT_ID, NULL, 0}};

/* Copies a table with a column for every metric. */
static void add_with_metrics(struct document *section, const char *name, const struct table *rows)
{
    const char *with[METRIC_COUNT + 3] = {"basis", "bytes_error"};

    for (int i = 0; i < METRIC_COUNT; i++)
        with[2 + i] = metric_name(i);

    g_auto(Excerpt) excerpt = excerpt_start(stored_table_new(section, name, NULL, 0), rows, with, NULL);
    for (guint i = 0; i < rows->rows->len; i++)
        excerpt_add_row(&excerpt, i, NULL);
}

bool page_fill_overview(struct report_page *page, struct document *section, GError **error)
{
    const struct listing *regions = &page->regions;
    g_auto(Listing) total = {0};

    if (!listing_make(&total, page, NULL, error))
        return false;
    stored_table_copy(section, "recording", regions->document->tables->pdata[REPORT_FACTS_INDEX], 1);
    add_with_metrics(section, "total", total.rows);
    add_with_metrics(section, "regions", regions->rows);
    page_note_limit(section, "regions", regions->rows->rows->len, regions->join->rows.items->len, "report");
    return true;
}

bool page_fill_mix(struct report_page *page, struct document *section, GError **error)
{
    g_auto(Listing) ops = {0};

    if (!page_needs_counts(page, section))
        return true;
    if (!listing_make(&ops, page, "region,op", error))
        return false;
    page_keep_top_rows(page, ops.rows, MAX_OP_ROWS);

    g_auto(Excerpt) excerpt = excerpt_start(STORED_TABLE_NEW(section, "ops", region_column), ops.rows, NULL,
                                            (const char *const[]){"region", "per entry", NULL});
    for (guint i = 0; i < ops.rows->rows->len; i++) {
        const struct row *row = ops.rows->rows->pdata[i];
        struct cell region = cell_integer(page_region_number(page, row->owner->region));

        excerpt_add_row(&excerpt, i, &region);
    }
    page_note_limit(section, "rows by region and opcode", ops.rows->rows->len, ops.join->rows.items->len,
                    "report --by region,op");
    return true;
}

static void add_sites(struct document *section, const char *name, const struct table *sites, bool returns)
{
    g_auto(Excerpt) excerpt = excerpt_start(stored_table_new(section, name, NULL, 0), sites, NULL,
                                            (const char *const[]){"taken", returns ? "kind" : NULL, NULL});
    guint count = 0;

    for (guint i = 0; i < sites->rows->len; i++) {
        enum metric kind = ((const struct row *)sites->rows->pdata[i])->place->transfer;

        if (metric_is_indirect(kind) && (kind == METRIC_RETURN) == returns && count++ < PAGE_MAX_ROWS)
            excerpt_add_row(&excerpt, i, NULL);
    }
    page_note_limit(section, name, excerpt.table->rows->len, count, "cti --by site");
}

bool page_fill_transfers(struct report_page *page, struct document *section, GError **error)
{
    struct grouping grouping;
    struct table *sites = NULL;

    if (!page_needs_counts(page, section))
        return true;
    grouping_parse_transfers("site", &grouping, NULL);

    g_autoptr(Cti) cti = cti_new(page->recording, &grouping, error);
    if (!cti)
        return false;

    g_autoptr(Document) document = cti_document(cti, CTI_DEFAULT_HOTTEST, &sites);
    table_sort(sites, table_find_column(sites, cti_order(&grouping), NULL));
    page_copy_notices(section, document, "no_targets");
    page_copy_notices(section, document, "lower_bounds");
    page_copy_notices(section, document, "unknown_direction");
    add_sites(section, "indirect jumps and calls", sites, false);
    add_sites(section, "returns", sites, true);
    if (document_keep_table(document, "summary", NULL))
        stored_table_copy(section, "all control transfers", document->tables->pdata[0], PAGE_MAX_ROWS);
    return true;
}

bool page_fill_uncounted(struct report_page *page, struct document *section, GError **error)
{
    static const char *const counts[] = {"calls",   "instructions", "loads", "stores", "read",
                                         "written", "bytes",        "exact", "",       NULL};
    g_auto(Listing) functions = {0};
    guint count = 0;

    if (!listing_make(&functions, page, "function", error))
        return false;

    g_auto(Excerpt) excerpt =
        excerpt_start(stored_table_new(section, "functions", NULL, 0), functions.rows, NULL, counts);
    for (guint i = 0; i < functions.rows->rows->len; i++) {
        const struct row *row = functions.rows->rows->pdata[i];

        if (!basis_has_counts(row_basis(page->recording, row)) && count++ < PAGE_MAX_ROWS)
            excerpt_add_row(&excerpt, i, NULL);
    }
    page_copy_notices(section, page->regions.document, NULL);
    page_note_limit(section, "functions without counts", excerpt.table->rows->len, count,
                    "report --by function");
    return true;
}
