/* Tables that hold their own cells, and so outlive what they were worked out from. */
#pragma once

#include "analysis/table/document.h"

#define STORED_TABLE_MAX_TEXT 1000 /* bytes; longer text is cut short, with an ellipsis */

/* A table of the document's. Of the columns, only the names, headings and units are used. */
struct table *stored_table_new(struct document *document, const char *name, const struct column *columns,
                               size_t count);
#define STORED_TABLE_NEW(document, name, columns)                                                            \
    stored_table_new(document, name, columns, G_N_ELEMENTS(columns))
void stored_table_add_row(struct table *table, const struct cell *cells);

/* A sheet that has, after its own columns, some of another table's. */
typedef struct excerpt {
    struct table *table;
    const struct table *source;
    GPtrArray *columns; /* the source's */
} Excerpt;

/* Takes the columns that people are shown, but for the headings in `without`, and those named in `with`.
 * Both lists end with NULL, or are NULL. */
struct excerpt excerpt_start(struct table *table, const struct table *source, const char *const *with,
                             const char *const *without);
void excerpt_clear(struct excerpt *excerpt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Excerpt, excerpt_clear)

/* `own`: the cells of the sheet's own columns, if it has any. */
void excerpt_add_row(const struct excerpt *excerpt, size_t row, const struct cell *own);

/* What people are shown of a table's first rows. Returns how many it took. */
guint stored_table_copy(struct document *document, const char *name, const struct table *source, guint limit);
