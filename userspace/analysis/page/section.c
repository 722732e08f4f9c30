#include "analysis/page/section.h"

#include "analysis/bbv/vectors.h"

#include <math.h>

bool listing_make(struct listing *listing, const struct report_page *page, const char *by, GError **error)
{
    struct grouping grouping = {0};

    if ((by && !grouping_parse(by, &grouping, error)) ||
        !(listing->join = join_new(page->recording, &grouping, error)))
        return false;
    listing->document = report_document(listing->join, &listing->rows);
    table_sort(listing->rows, table_find_column(listing->rows, "bytes", NULL));
    return true;
}

void listing_clear(struct listing *listing)
{
    document_free(listing->document);
    join_free(listing->join);
}

static const struct row *region_row(const struct report_page *page, int number)
{
    return page->regions.rows->rows->pdata[number];
}

bool page_list_regions(struct report_page *page, GError **error)
{
    if (!listing_make(&page->regions, page, "region", error))
        return false;

    GPtrArray *rows = page->regions.rows->rows;
    g_ptr_array_set_size(rows, (gint)MIN(rows->len, PAGE_MAX_REGIONS));
    for (int i = 0; i < (int)rows->len; i++)
        g_hash_table_insert(page->region_numbers, GSIZE_TO_POINTER(region_row(page, i)->owner->region),
                            GINT_TO_POINTER(i + 1));
    return true;
}

int page_region_number(const struct report_page *page, uint64_t region)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(page->region_numbers, GSIZE_TO_POINTER(region))) - 1;
}

struct ranked_row {
    struct row *row;
    int region;
    guint rank; /* in its region */
    double weight;
};

/* A row matters if it has much of its region's bytes, instructions or time. */
static double weight_of(const struct row *row, const struct row *region)
{
    static const int quantities[] = {METRIC_BYTES, METRIC_INSTRUCTIONS, QUANTITY_TICKS};
    double weight = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(quantities); i++)
        weight =
            fmax(weight, (double)row->total[quantities[i]] / (double)MAX(region->total[quantities[i]], 1));
    return weight;
}

/* By rank, and then with the heaviest first. */
static int compare_candidates(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;

    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

void page_keep_top_rows(const struct report_page *page, struct table *rows, guint limit)
{
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct ranked_row));
    guint ranks[PAGE_MAX_REGIONS] = {0};

    for (guint i = 0; i < rows->rows->len; i++) {
        struct ranked_row candidate = {.row = rows->rows->pdata[i]};

        candidate.region = page_region_number(page, candidate.row->owner->region);
        if (candidate.region < 0)
            continue;
        candidate.weight = weight_of(candidate.row, region_row(page, candidate.region));
        g_array_append_val(candidates, candidate);
    }
    /* All ranks are still 0, so this sorts by weight alone. */
    g_array_sort(candidates, compare_candidates);
    for (guint i = 0; i < candidates->len; i++) {
        struct ranked_row *candidate = &g_array_index(candidates, struct ranked_row, i);

        candidate->rank = ranks[candidate->region]++;
    }
    g_array_sort(candidates, compare_candidates);
    g_ptr_array_set_size(rows->rows, 0);
    for (guint i = 0; i < MIN(candidates->len, limit); i++)
        g_ptr_array_add(rows->rows, g_array_index(candidates, struct ranked_row, i).row);
}

void page_note_limit(struct document *section, const char *things, guint kept, guint all, const char *command)
{
    if (kept < all)
        document_add_notice(section, "rows_left_out",
                            "This page leaves out the smallest %u of %u %s; dbmbpf %s -n 0 shows them all.",
                            all - kept, all, things, command);
}

void page_copy_notices(struct document *section, const struct document *from, const char *kind)
{
    for (guint i = 0; i < from->notices->len; i++) {
        const struct notice *notice = &g_array_index(from->notices, struct notice, i);

        if (!kind || g_str_equal(notice->kind, kind))
            document_add_notice(section, notice->kind, "%s", notice->text);
    }
}

bool page_needs_counts(const struct report_page *page, struct document *section)
{
    const GPtrArray *rows = page->regions.rows->rows;

    for (guint i = 0; i < rows->len; i++) {
        if (region_row(page, (int)i)->total[METRIC_INSTRUCTIONS])
            return true;
    }
    document_add_notice(section, PAGE_MISSING, "%s",
                        page->recording->lacks_twins
                            ? "Code built with --dbmbpf=notes has time, but no counts. Build it without that."
                            : "Nothing was counted. Record while the marked code runs, or with --all-code.");
    return false;
}

bool page_needs_intervals(const struct report_page *page, struct document *section)
{
    if (vectors_are_recorded(page->recording))
        return page_needs_counts(page, section);
    document_add_notice(section, PAGE_MISSING,
                        "This recording holds a sample of what ran, and not when it ran. Record with --mode "
                        "exact, and without --every, to see counts over time.");
    return false;
}
