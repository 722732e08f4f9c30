/*
 * What the sections of the HTML report share: the page that is being made, the list of its regions, and ways
 * to keep a table small and to say what was left out.
 */
#pragma once

#include "analysis/report/report.h"
#include "analysis/table/stored_table.h"

#define PAGE_MAX_REGIONS 500
#define PAGE_MAX_ROWS 1000 /* of a table that has no limit of its own */

/* The kind of notice that says why a section is empty, and how to get its data. */
#define PAGE_MISSING "missing"

/* The rows of a report, with the most bytes first, and the join and document that they belong to. */
typedef struct listing {
    struct join *join;
    struct document *document;
    struct table *rows;
} Listing;

typedef struct report_page {
    const struct recording *recording;
    bool with_source;
    GArray *sections;           /* of struct page_section */
    struct listing regions;     /* by region, cut to PAGE_MAX_REGIONS rows */
    GHashTable *region_numbers; /* from a region's id to its index in `regions`, plus 1 */
    guint source_lines;         /* how many lines of source text the page holds */
} Page;

/* `by` is a list as --by takes it, or NULL for one row of everything. */
bool listing_make(struct listing *listing, const struct report_page *page, const char *by, GError **error);
void listing_clear(struct listing *listing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

/* Fills `regions` and `region_numbers`, which all sections need. */
bool page_list_regions(struct report_page *page, GError **error);
/* A region's index in `regions`, by which other tables refer to it; -1 if it was left out. */
int page_region_number(const struct report_page *page, uint64_t region);
/*
 * Cuts a table whose rows are by region to `limit` rows. Each region gets its most important row before any
 * gets a second.
 */
void page_keep_top_rows(const struct report_page *page, struct table *rows, guint limit);
/*
 * If only some of the `things` were kept, adds a notice that says so and names the dbmbpf `command` that
 * shows all.
 */
void page_note_limit(struct document *section, const char *things, guint kept, guint all,
                     const char *command);
/* Repeats the notices of one kind, or all with NULL. */
void page_copy_notices(struct document *section, const struct document *from, const char *kind);
/* These return whether the recording has counts, or intervals. If not, they add a PAGE_MISSING notice. */
bool page_needs_counts(const struct report_page *page, struct document *section);
bool page_needs_intervals(const struct report_page *page, struct document *section);
