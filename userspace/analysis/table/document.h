/*
 * What a command has to say, in no particular format. A document is a title, some tables, and notices.
 * Analyses make documents and output/tables prints them, so a new column appears in every format at once.
 *
 * A table holds no cells, since a report can have millions of rows and a hundred columns. Its rows are
 * pointers to the analysis's own objects, and each column has a function, its getter, that works out a cell
 * from a row when the cell is needed. So a table must not outlive those objects; stored_table.h makes one
 * that can.
 *
 * A table has two audiences. Programs (CSV, JSON and SQL) get the columns that have a `name`. People (aligned
 * text and HTML) get the columns that have a `heading`.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* What a column's values are. This decides how they sort, and how they are shown to people. */
enum unit {
    UNIT_TEXT,
    UNIT_PATH, /* text that is shortened at its start, because its end matters most */
    UNIT_ID,   /* a number that names something, and so is never rounded */
    UNIT_FLAG,
    /* Amounts, which sort from the largest down: */
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_NANOSECONDS,
    UNIT_BYTES_PER_SECOND,
    UNIT_SHARE, /* a fraction */
    UNIT_ERROR, /* the half-width of a confidence interval, as a fraction of its estimate */
};

struct cell {
    enum {
        CELL_EMPTY,
        CELL_TEXT,
        CELL_INTEGER,
        CELL_REAL,
        CELL_FLAG
    } type;
    union {
        const char *text; /* may hold any bytes: each format escapes what it must */
        uint64_t integer;
        double real;
        bool flag;
    };
};

/* What a getter is given, to work out one cell. */
struct query {
    const void *context; /* from the table */
    const void *row;
    int argument;     /* from the column */
    GString *scratch; /* starts empty; a getter may build its text here */
};

typedef struct cell cell_getter(const struct query *query);

/*
 * Defines a getter for rows that are a `struct type`. The expression can use `query`, and a pointer to the
 * row in a variable that is itself named `type`.
 */
#define CELL_GETTER(name, type, expression)                                                                  \
    static struct cell name(const struct query *query)                                                       \
    {                                                                                                        \
        const struct type *(type) = query->row;                                                              \
                                                                                                             \
        return expression;                                                                                   \
    }

struct column {
    const char *name;    /* for programs; NULL hides the column from them */
    const char *heading; /* for people; NULL hides the column from them, unless they sort by it */
    enum unit unit;
    cell_getter *get;
    int argument; /* lets one getter serve several columns */
};

struct table {
    const char *name;
    GArray *facts;       /* in a table of facts, the cells of its only row; otherwise NULL */
    GArray *columns;     /* of struct column */
    GPtrArray *rows;     /* whatever the getters expect */
    const void *context; /* passed to every getter */
    GString *scratch;
    GStringChunk *strings; /* see table_keep() */
};

/* A sentence under the rows, or above them if it `opens` the document. Those that do come first. */
struct notice {
    const char *kind; /* a word that programs can match, and that stays the same when the text is reworded */
    char *text;
    bool opens;
};

typedef struct document {
    char *title;       /* may be NULL; freed with the document */
    GPtrArray *tables; /* of struct table */
    GArray *notices;   /* of struct notice */
} Document;

static inline struct cell cell_empty(void)
{
    return (struct cell){.type = CELL_EMPTY};
}

static inline struct cell cell_text(const char *text)
{
    return (struct cell){.type = CELL_TEXT, .text = text};
}

static inline struct cell cell_integer(uint64_t integer)
{
    return (struct cell){.type = CELL_INTEGER, .integer = integer};
}

static inline struct cell cell_flag(bool flag)
{
    return (struct cell){.type = CELL_FLAG, .flag = flag};
}

/* Returns an empty cell unless the divisor is positive. */
struct cell cell_ratio(double dividend, double divisor);
/* Appends to the query's scratch string, and returns all of that string as a text cell. */
struct cell cell_printf(const struct query *query, const char *format, ...) G_GNUC_PRINTF(2, 3);

struct document *document_new(void);
void document_free(struct document *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Document, document_free)

/* The document owns the new table, but not the objects that its rows and its context point to. */
struct table *document_add_table(struct document *document, const char *name, const void *context);
/* Drops all tables but the named one. If there is none of that name, the error lists the tables' names. */
bool document_keep_table(struct document *document, const char *name, GError **error);
void document_add_notice(struct document *document, const char *kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Adds a notice that a reader needs before any figure. */
void document_open_with(struct document *document, const char *kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* How many notices open it. */
guint document_count_opening(const struct document *document);
void document_remove_notices(struct document *document, const char *kind);

/* Returns a copy of `text` that lasts as long as the table. */
const char *table_keep(struct table *table, const char *text);
void table_add_column(struct table *table, struct column column);
void table_add_columns(struct table *table, const struct column *columns, size_t count);
#define TABLE_ADD_COLUMNS(table, columns) table_add_columns(table, columns, G_N_ELEMENTS(columns))
/*
 * A table of facts has a single row, and holds that row's cells itself. This adds one column and its cell.
 * Text is copied, and "" makes an empty cell.
 */
void table_add_fact(struct table *table, const char *name, enum unit unit, struct cell value);

static inline struct column *table_column(const struct table *table, size_t index)
{
    return &g_array_index(table->columns, struct column, index);
}

/* The text of a cell may be overwritten by the next call for the same table. */
struct cell table_cell(const struct table *table, size_t row, const struct column *column);

/* Looks for a name first, and then for a heading. If neither matches, the error lists the names. */
struct column *table_find_column(const struct table *table, const char *name, GError **error);
/* Rows that compare equal keep their order. Empty cells come last. */
void table_sort(struct table *table, const struct column *column);
/* Adds a copy of the column for people, unless one that they are shown already has its values. */
void table_show(struct table *table, const struct column *column);
