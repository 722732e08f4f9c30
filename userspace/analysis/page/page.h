/*
 * The data of the HTML report: a document for each of its sections, of bounded size whatever the recording.
 *
 * To add a section, write a function that fills its document, and give it a line in page.c. The page shows
 * its notices and every table, sortable, unless output/page/main.js has a view of that name. A table that a
 * section adds must be a stored table, unless its rows last as long as the page.
 */
#pragma once

#include "analysis/page/section.h"

struct page_section {
    const char *name;
    struct document *document; /* with the section's title */
};

/* `with_source`: whether the page may hold the text of source lines. */
struct report_page *page_new(const struct recording *recording, bool with_source, GError **error);
void page_free(struct report_page *page);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Page, page_free)
