#include "analysis/page/page.h"

#include "analysis/page/bandwidth.h"
#include "analysis/page/caches.h"
#include "analysis/page/code.h"
#include "analysis/page/latency.h"
#include "analysis/page/phases.h"
#include "analysis/page/summaries.h"
#include "base/progress.h"

static const struct {
    const char *name;
    const char *title;
    bool (*fill)(struct report_page *page, struct document *section, GError **error);
} sections[] = {
    {"overview", "Overview", page_fill_overview},
    {"code", "Functions and lines", page_fill_code},
    {"bandwidth", "Bandwidth", page_fill_bandwidth},
    {"mix", "Instruction mix", page_fill_mix},
    {"latency", "Latency", page_fill_latency},
    {"phases", "Phases", page_fill_phases},
    {"transfers", "Indirect sites", page_fill_transfers},
    {"caches", "Caches", page_fill_caches},
    {"uncounted", "Not counted", page_fill_uncounted},
};

static void clear_section(void *data)
{
    document_free(((struct page_section *)data)->document);
}

struct report_page *page_new(const struct recording *recording, bool with_source, GError **error)
{
    g_autoptr(Page) page = g_new0(struct report_page, 1);
    g_auto(Progress) progress = progress_begin("making the page", G_N_ELEMENTS(sections));

    page->recording = recording;
    page->with_source = with_source;
    page->sections = g_array_new(FALSE, FALSE, sizeof(struct page_section));
    g_array_set_clear_func(page->sections, clear_section);
    page->region_numbers = g_hash_table_new(NULL, NULL);
    if (!page_list_regions(page, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        struct page_section section = {sections[i].name, document_new()};

        section.document->title = g_strdup(sections[i].title);
        g_array_append_val(page->sections, section);
        if (!sections[i].fill(page, section.document, error))
            return NULL;
        progress_step(&progress);
    }
    return g_steal_pointer(&page);
}

void page_free(struct report_page *page)
{
    if (!page)
        return;
    g_array_unref(page->sections);
    g_hash_table_unref(page->region_numbers);
    listing_clear(&page->regions);
    g_free(page);
}
