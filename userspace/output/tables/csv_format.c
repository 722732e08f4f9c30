#include "output/tables/csv_format.h"

#include "base/text.h"
#include "output/buffers/decimal.h"

#include <string.h>

static void append_text(GString *text, const char *value)
{
    bool quoted = strpbrk(value, ",\"\n");
    size_t start = text->len;

    /* A spreadsheet would run text that starts with one of these as a formula. */
    if (*value && strchr("=+-@", *value))
        g_string_append_c(text, '\'');
    text_append_printable(text, value, "\n");
    if (!quoted)
        return;

    g_autofree char *field = g_strdup(text->str + start);
    g_string_truncate(text, start);
    g_string_append_c(text, '"');
    for (const char *next = field; *next; next++) {
        if (*next == '"')
            g_string_append_c(text, '"');
        g_string_append_c(text, *next);
    }
    g_string_append_c(text, '"');
}

static void append_cell(GString *text, struct cell cell)
{
    switch (cell.type) {
    case CELL_TEXT:
        append_text(text, cell.text);
        break;
    case CELL_INTEGER:
        append_integer(text, cell.integer);
        break;
    case CELL_REAL:
        append_real(text, cell.real);
        break;
    case CELL_FLAG:
        g_string_append(text, cell.flag ? "true" : "false");
        break;
    case CELL_EMPTY:
        break;
    }
}

void csv_append_line(GString *text, const struct table *table, size_t line, const char *ending)
{
    bool first = true;

    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);

        if (!column->name)
            continue;
        if (!first)
            g_string_append_c(text, ',');
        append_cell(text, line ? table_cell(table, line - 1, column) : cell_text(column->name));
        first = false;
    }
    g_string_append(text, ending);
}

void csv_format_write(const struct document *document, struct text_output *output)
{
    const struct table *table = document->tables->pdata[0];

    for (size_t line = 0; line <= table->rows->len && text_output_drain(output); line++)
        csv_append_line(output->text, table, line, "\r\n");
}
