/*
 * What the HTML report holds: a document for each of its sections, of bounded size whatever the recording.
 *
 * To add a section, write a section_filler and give it a line in page.c. The page shows its notices and
 * every table, sortable, unless output/page/main.js has a view of that name.
 */
#pragma once

#include "analysis/report/report.h"
#include "analysis/table/stored_table.h"

#define PAGE_MAX_REGIONS 500
#define PAGE_MAX_ROWS 1000 /* of a table that has no limit of its own */

/* The kind of notice that says why a section is empty, and how to get its data. */
#define PAGE_MISSING "missing"

/* A report's rows, most bytes first. */
typedef struct listing {
    struct join *join;
    struct document *document;
    struct table *rows;
} Listing;

typedef struct report_page {
    const struct recording *recording;
    bool with_source;
    GArray *sections;
    struct listing regions; /* with only the rows that the page has */
    GHashTable *region_numbers;
    guint source_lines; /* of text, that the page holds */
} Page;

/* `by` is a list as --by takes it, or NULL for one row of everything. */
bool listing_make(struct listing *listing, const struct report_page *page, const char *by, GError **error);
void listing_clear(struct listing *listing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

/* Fills `regions` and `region_numbers`, which all sections need. */
bool page_list_regions(struct report_page *page, GError **error);
/* A region's place in `regions`, by which other tables refer to it; -1 if it was left out. */
int page_region_number(const struct report_page *page, uint64_t region);
/* Keeps `limit` rows by region. Each region gets its weightiest row before any gets a second. */
void page_keep_weightiest(const struct report_page *page, struct table *rows, guint limit);
/* If some `things` were left out, says how many, and that this dbmbpf `command` shows them. */
void page_note_limit(struct document *section, const char *things, guint kept, guint all,
                     const char *command);
/* Repeats the notices of one kind, or all with NULL. */
void page_copy_notices(struct document *section, const struct document *from, const char *kind);
/* False, with a notice, if the recording has none. */
bool page_needs_counts(const struct report_page *page, struct document *section);
bool page_needs_intervals(const struct report_page *page, struct document *section);
