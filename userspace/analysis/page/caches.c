#include "analysis/page/caches.h"

#include "analysis/cachesim/cachesim.h"

static bool add_rows(struct document *section, struct cachesim *cachesim, const char *by, const char *name,
                     GError **error)
{
    struct grouping grouping;
    struct table *rows = NULL;

    grouping_parse_caches(by, &grouping, NULL);

    g_autoptr(Document) document = cachesim_document(cachesim, &grouping, &rows, error);
    g_autofree char *command = g_strconcat("cachesim --by ", by, NULL);
    if (!document)
        return false;
    /* The notices are copied once, without those of a report, which another section has. */
    if (!section->tables->len) {
        g_array_remove_range(document->notices, 0, cachesim->report_notices);
        page_copy_notices(section, document, NULL);
    }
    table_sort(rows, table_find_column(rows, CACHESIM_ORDER, NULL));
    page_note_limit(section, name, stored_table_copy(section, name, rows, PAGE_MAX_ROWS), rows->rows->len,
                    command);
    return true;
}

bool page_fill_caches(struct report_page *page, struct document *section, GError **error)
{
    struct cache_config model;
    struct grouping finest;

    if (!page->recording->info.has_traces) {
        document_add_notice(
            section, PAGE_MISSING,
            "For cache misses and DRAM bytes, build with --dbmbpf=trace and use dbmbpf record --trace.");
        return true;
    }
    cache_config_parse(&(struct cache_options){0}, &model, NULL);
    grouping_parse_caches("line", &finest, NULL);

    g_autoptr(Cachesim) cachesim = cachesim_new(&model, &finest, false);
    return cachesim_read(cachesim, page->recording, error) &&
           add_rows(section, cachesim, "region", "regions", error) &&
           add_rows(section, cachesim, "function", "functions", error) &&
           add_rows(section, cachesim, "line", "lines", error);
}
