/* The one stream of rows that feeds every output format. Cells are worked out when they are asked for. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* What a column's values are, which decides how they sort and how people are shown them. */
enum unit {
    UNIT_TEXT,
    UNIT_PATH, /* text whose end matters most */
    UNIT_ID,
    UNIT_FLAG,
    /* Amounts, which sort from the largest down: */
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_NANOSECONDS,
    UNIT_BYTES_PER_SECOND,
    UNIT_SHARE, /* a fraction */
    UNIT_ERROR, /* a half-width, as a fraction of its estimate */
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
        const char *text; /* any bytes */
        uint64_t integer;
        double real;
        bool flag;
    };
};

struct query {
    const void *context; /* the table's */
    const void *row;
    int argument;     /* the column's */
    GString *scratch; /* empty; a text cell may point into it */
};

typedef struct cell cell_getter(const struct query *query);

/* Defines a getter for rows that are a `struct type`. The expression has `query`, and the row as `type`. */
#define CELL_GETTER(name, type, expression)                                                                  \
    static struct cell name(const struct query *query)                                                       \
    {                                                                                                        \
        const struct type *(type) = query->row;                                                              \
                                                                                                             \
        return expression;                                                                                   \
    }

struct column {
    const char *name;    /* NULL leaves it out of what programs are given */
    const char *heading; /* NULL leaves it out of what people are shown, unless they sort by it */
    enum unit unit;
    cell_getter *get;
    int argument;
};

struct table {
    const char *name;
    GArray *facts; /* if not NULL, the cells of the only row */
    GArray *columns;
    GPtrArray *rows;
    const void *context;
    GString *scratch;
    GStringChunk *strings;
};

struct notice {
    const char *kind; /* a stable word for programs */
    char *text;
};

typedef struct document {
    char *title;
    GPtrArray *tables;
    GArray *notices;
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

/* Empty if the divisor is 0. */
struct cell cell_ratio(double dividend, double divisor);
struct cell cell_printf(const struct query *query, const char *format, ...) G_GNUC_PRINTF(2, 3);

struct document *document_new(void);
void document_free(struct document *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Document, document_free)

/* The table belongs to the document. Its rows and context do not. */
struct table *document_add_table(struct document *document, const char *name, const void *context);
/* Drops the other tables. Fails with the list of names. */
bool document_keep_table(struct document *document, const char *name, GError **error);
void document_add_notice(struct document *document, const char *kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* A copy that lasts as long as the table. */
const char *table_keep(struct table *table, const char *text);
void table_add_column(struct table *table, struct column column);
void table_add_columns(struct table *table, const struct column *columns, size_t count);
#define TABLE_ADD_COLUMNS(table, columns) table_add_columns(table, columns, G_N_ELEMENTS(columns))
/* Adds a column to a table of facts, which has one row. Text is copied, and "" makes an empty cell. */
void table_add_fact(struct table *table, const char *name, enum unit unit, struct cell value);

static inline struct column *table_column(const struct table *table, size_t index)
{
    return &g_array_index(table->columns, struct column, index);
}

/* A text cell lasts until the next call. */
struct cell table_cell(const struct table *table, size_t row, const struct column *column);

/* By name, or else by heading. Fails with the list of names. */
struct column *table_find_column(const struct table *table, const char *name, GError **error);
/* Stable, with empty cells last. */
void table_sort(struct table *table, const struct column *column);
/* Makes sure that people are shown its values. */
void table_show(struct table *table, const struct column *column);
