/*
 * Tables that hold their own cells. An ordinary table works its cells out from the objects of an analysis,
 * and cannot outlive them (see document.h). The HTML report keeps a few rows from each of many analyses, so
 * it copies those rows and frees each analysis before the next.
 */
#pragma once

#include "analysis/table/document.h"

#define STORED_TABLE_MAX_TEXT 1000 /* bytes; longer text is cut short, with an ellipsis */

/* Adds a stored table to the document. Of `columns`, only the names, headings and units are used. */
struct table *stored_table_new(struct document *document, const char *name, const struct column *columns,
                               size_t count);
#define STORED_TABLE_NEW(document, name, columns)                                                            \
    stored_table_new(document, name, columns, G_N_ELEMENTS(columns))
/* Copies `cells`, which has one cell for each column. */
void stored_table_add_row(struct table *table, const struct cell *cells);

/*
 * Copies chosen rows of a source table into a stored table. The stored table's own columns come first, and
 * are followed by some of the source's.
 */
typedef struct excerpt {
    struct table *table;
    const struct table *source;
    GPtrArray *columns; /* those of the source's columns that are copied */
} Excerpt;

/*
 * Adds to `table` the source's columns that have a heading, except those whose heading is in `without`. Also
 * adds the columns without a heading whose name is in `with`. Each list ends with NULL, or is NULL.
 */
struct excerpt excerpt_start(struct table *table, const struct table *source, const char *const *with,
                             const char *const *without);
void excerpt_clear(struct excerpt *excerpt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Excerpt, excerpt_clear)

/* Copies the source's row number `row`. `own` has the cells of the stored table's own columns, if any. */
void excerpt_add_row(const struct excerpt *excerpt, size_t row, const struct cell *own);

/*
 * Adds a stored table with the first `limit` rows of `source`, and those of its columns that have a heading.
 * Returns how many rows it copied.
 */
guint stored_table_copy(struct document *document, const char *name, const struct table *source, guint limit);
