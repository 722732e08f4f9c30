#include "analysis/table/document.h"

#include <string.h>

struct cell cell_ratio(double dividend, double divisor)
{
    return divisor > 0 ? (struct cell){.type = CELL_REAL, .real = dividend / divisor} : cell_empty();
}

struct cell cell_printf(const struct query *query, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_string_append_vprintf(query->scratch, format, arguments);
    va_end(arguments);
    return cell_text(query->scratch->str);
}

static void free_table(void *data)
{
    struct table *table = data;

    if (table->facts)
        g_array_unref(table->facts);
    g_array_unref(table->columns);
    g_ptr_array_unref(table->rows);
    g_string_free(table->scratch, TRUE);
    g_string_chunk_free(table->strings);
    g_free(table);
}

static void clear_notice(void *data)
{
    g_free(((struct notice *)data)->text);
}

struct document *document_new(void)
{
    struct document *document = g_new0(struct document, 1);

    document->tables = g_ptr_array_new_with_free_func(free_table);
    document->notices = g_array_new(FALSE, FALSE, sizeof(struct notice));
    g_array_set_clear_func(document->notices, clear_notice);
    return document;
}

void document_free(struct document *document)
{
    if (!document)
        return;
    g_ptr_array_unref(document->tables);
    g_array_unref(document->notices);
    g_free(document->title);
    g_free(document);
}

struct table *document_add_table(struct document *document, const char *name, const void *context)
{
    struct table *table = g_new0(struct table, 1);

    table->name = name;
    table->context = context;
    table->columns = g_array_new(FALSE, FALSE, sizeof(struct column));
    table->rows = g_ptr_array_new();
    table->scratch = g_string_new(NULL);
    table->strings = g_string_chunk_new(256);
    g_ptr_array_add(document->tables, table);
    return table;
}

bool document_keep_table(struct document *document, const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < document->tables->len; i++) {
        struct table *table = document->tables->pdata[i];

        if (g_str_equal(table->name, name)) {
            g_ptr_array_steal_index(document->tables, i);
            g_ptr_array_set_size(document->tables, 0);
            g_ptr_array_add(document->tables, table);
            return true;
        }
        g_string_append_printf(names, "%s%s", i ? ", " : "", table->name);
    }
    return fail(error, DBMBPF_ERROR_USAGE, "there is no section '%s'; choose from %s", name, names->str);
}

void document_add_notice(struct document *document, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct notice notice = {kind, g_strdup_vprintf(format, arguments), false};
    va_end(arguments);
    g_array_append_val(document->notices, notice);
}

void document_open_with(struct document *document, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct notice notice = {kind, g_strdup_vprintf(format, arguments), true};
    va_end(arguments);
    g_array_insert_val(document->notices, document_count_opening(document), notice);
}

guint document_count_opening(const struct document *document)
{
    guint count = 0;

    while (count < document->notices->len && g_array_index(document->notices, struct notice, count).opens)
        count++;
    return count;
}

void document_remove_notices(struct document *document, const char *kind)
{
    for (guint i = document->notices->len; i-- > 0;) {
        if (g_str_equal(g_array_index(document->notices, struct notice, i).kind, kind))
            g_array_remove_index(document->notices, i);
    }
}

const char *table_keep(struct table *table, const char *text)
{
    return g_string_chunk_insert(table->strings, text);
}

void table_add_column(struct table *table, struct column column)
{
    g_array_append_val(table->columns, column);
}

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    g_array_append_vals(table->columns, columns, (guint)count);
}

static struct cell get_fact(const struct query *query)
{
    const GArray *facts = query->row;

    return g_array_index(facts, struct cell, query->argument);
}

void table_add_fact(struct table *table, const char *name, enum unit unit, struct cell value)
{
    if (!table->facts) {
        table->facts = g_array_new(FALSE, FALSE, sizeof(struct cell));
        g_ptr_array_add(table->rows, table->facts);
    }
    if (value.type == CELL_TEXT)
        value = *value.text ? cell_text(table_keep(table, value.text)) : cell_empty();
    table_add_column(table, (struct column){name, name, unit, get_fact, (int)table->facts->len});
    g_array_append_val(table->facts, value);
}

struct cell table_cell(const struct table *table, size_t row, const struct column *column)
{
    struct query query = {table->context, table->rows->pdata[row], column->argument, table->scratch};

    if (table->scratch->len)
        g_string_truncate(table->scratch, 0);
    return column->get(&query);
}

struct column *table_find_column(const struct table *table, const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    struct column *headed = NULL;

    for (guint i = 0; i < table->columns->len; i++) {
        struct column *column = table_column(table, i);

        if (g_strcmp0(column->name, name) == 0)
            return column;
        if (g_strcmp0(column->heading, name) == 0)
            headed = column;
        if (column->name)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", column->name);
    }
    if (!headed)
        fail(error, DBMBPF_ERROR_USAGE, "there is no column '%s'; these rows have %s", name, names->str);
    return headed;
}

/* A row with its cell, which is worked out once and not at every comparison. */
struct sort_entry {
    struct cell key;
    void *row;
};

static int compare_cells(const struct cell *a, const struct cell *b)
{
    switch (a->type) {
    case CELL_TEXT:
        return strcmp(a->text, b->text);
    case CELL_INTEGER:
        return (a->integer > b->integer) - (a->integer < b->integer);
    case CELL_REAL:
        return (a->real > b->real) - (a->real < b->real);
    default:
        return a->flag - b->flag;
    }
}

static int compare_entries(const void *left, const void *right, void *data)
{
    const struct cell *a = &((const struct sort_entry *)left)->key;
    const struct cell *b = &((const struct sort_entry *)right)->key;
    const enum unit *unit = data;

    if (a->type == CELL_EMPTY || b->type == CELL_EMPTY)
        return (a->type == CELL_EMPTY) - (b->type == CELL_EMPTY);
    return *unit >= UNIT_COUNT ? compare_cells(b, a) : compare_cells(a, b);
}

void table_sort(struct table *table, const struct column *column)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    g_autoptr(GArray) entries = g_array_sized_new(FALSE, FALSE, sizeof(struct sort_entry), table->rows->len);
    enum unit unit = column->unit;

    for (guint i = 0; i < table->rows->len; i++) {
        struct sort_entry entry = {table_cell(table, i, column), table->rows->pdata[i]};

        if (entry.key.type == CELL_TEXT)
            entry.key.text = g_string_chunk_insert_const(texts, entry.key.text);
        g_array_append_val(entries, entry);
    }
    g_array_sort_with_data(entries, compare_entries, &unit);
    for (guint i = 0; i < entries->len; i++)
        table->rows->pdata[i] = g_array_index(entries, struct sort_entry, i).row;
}

void table_show(struct table *table, const struct column *column)
{
    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *other = table_column(table, i);
        bool same = other->get == column->get && other->argument == column->argument;

        if (other->heading && (same || g_strcmp0(other->heading, column->name) == 0))
            return;
    }
    table_add_column(table, (struct column){NULL, column->name, column->unit, column->get, column->argument});
}
