#include "analysis/table/stored_table.h"

#include <string.h>

static struct cell get_cell(const struct query *query)
{
    return ((const struct cell *)query->row)[query->argument];
}

static void add_column(struct table *table, const struct column *like)
{
    table_add_column(table, (struct column){
                                .name = like->name ? table_keep(table, like->name) : NULL,
                                .heading = like->heading ? table_keep(table, like->heading) : NULL,
                                .unit = like->unit,
                                .get = get_cell,
                                .argument = (int)table->columns->len,
                            });
}

struct table *stored_table_new(struct document *document, const char *name, const struct column *columns,
                               size_t count)
{
    struct table *table = document_add_table(document, name, NULL);

    g_ptr_array_set_free_func(table->rows, g_free);
    for (size_t i = 0; i < count; i++)
        add_column(table, &columns[i]);
    return table;
}

/* Returns the cell with its text, if it has any, copied into the table. */
static struct cell keep(struct table *table, struct cell cell)
{
    if (cell.type != CELL_TEXT)
        return cell;
    if (strnlen(cell.text, STORED_TABLE_MAX_TEXT + 1) <= STORED_TABLE_MAX_TEXT)
        return cell_text(table_keep(table, cell.text));

    const char *end = g_utf8_find_prev_char(cell.text, cell.text + STORED_TABLE_MAX_TEXT);
    g_autofree char *start = g_strdup_printf("%.*s…", end ? (int)(end - cell.text) : 0, cell.text);
    return cell_text(table_keep(table, start));
}

/* Adds a row whose first `count` cells are copied from `cells`. The rest are empty. */
static struct cell *start_row(struct table *table, const struct cell *cells, size_t count)
{
    struct cell *row = g_new0(struct cell, table->columns->len);

    for (size_t i = 0; cells && i < count; i++)
        row[i] = keep(table, cells[i]);
    g_ptr_array_add(table->rows, row);
    return row;
}

void stored_table_add_row(struct table *table, const struct cell *cells)
{
    start_row(table, cells, table->columns->len);
}

static bool is_among(const char *word, const char *const *words)
{
    return word && words && g_strv_contains(words, word);
}

struct excerpt excerpt_start(struct table *table, const struct table *source, const char *const *with,
                             const char *const *without)
{
    struct excerpt excerpt = {table, source, g_ptr_array_new()};

    for (guint i = 0; i < source->columns->len; i++) {
        struct column *column = table_column(source, i);

        if (column->heading ? !is_among(column->heading, without) : is_among(column->name, with)) {
            add_column(table, column);
            g_ptr_array_add(excerpt.columns, column);
        }
    }
    return excerpt;
}

void excerpt_clear(struct excerpt *excerpt)
{
    g_clear_pointer(&excerpt->columns, g_ptr_array_unref);
}

void excerpt_add_row(const struct excerpt *excerpt, size_t row, const struct cell *own)
{
    size_t own_count = excerpt->table->columns->len - excerpt->columns->len;
    struct cell *cells = start_row(excerpt->table, own, own_count);

    for (guint i = 0; i < excerpt->columns->len; i++)
        cells[own_count + i] =
            keep(excerpt->table, table_cell(excerpt->source, row, excerpt->columns->pdata[i]));
}

guint stored_table_copy(struct document *document, const char *name, const struct table *source, guint limit)
{
    g_auto(Excerpt) excerpt = excerpt_start(stored_table_new(document, name, NULL, 0), source, NULL, NULL);

    for (guint i = 0; i < MIN(source->rows->len, limit); i++)
        excerpt_add_row(&excerpt, i, NULL);
    return excerpt.table->rows->len;
}
