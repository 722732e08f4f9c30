#include "output/tables/text_format.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define MAX_CELL_CHARACTERS 60
#define NOTICE_WIDTH 110
#define ELLIPSIS "..."
#define GAP "  "

/* Returns how many columns of a terminal the text takes. */
static size_t width_of(const char *text)
{
    size_t width = 0;

    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);

        width += g_unichar_iszerowidth(character) ? 0 : 1 + (size_t)g_unichar_iswide(character);
    }
    return width;
}

static char *shorten(const char *text, enum unit unit)
{
    long length = g_utf8_strlen(text, -1);
    long kept = MAX_CELL_CHARACTERS - (long)strlen(ELLIPSIS);

    if (length <= MAX_CELL_CHARACTERS)
        return g_strdup(text);
    if (unit == UNIT_PATH)
        return g_strconcat(ELLIPSIS, g_utf8_offset_to_pointer(text, length - kept), NULL);

    g_autofree char *start = g_utf8_substring(text, 0, kept);
    return g_strconcat(start, ELLIPSIS, NULL);
}

static char *show_amount(double value, enum unit unit)
{
    g_autofree char *bytes = NULL;

    switch (unit) {
    case UNIT_BYTES:
        return text_bytes(value);
    case UNIT_NANOSECONDS:
        return text_duration(value);
    case UNIT_BYTES_PER_SECOND:
        bytes = text_bytes(value);
        return g_strconcat(bytes, "/s", NULL);
    case UNIT_SHARE:
        return g_strdup_printf("%.1f%%", 100 * value);
    case UNIT_ERROR:
        return g_strdup_printf("±%.1f%%", 100 * value);
    default:
        return text_count(value);
    }
}

static char *show_cell(struct cell cell, enum unit unit)
{
    switch (cell.type) {
    case CELL_TEXT:
        return text_printable(cell.text);
    case CELL_INTEGER:
        return unit == UNIT_ID ? g_strdup_printf("%" PRIu64, cell.integer)
                               : show_amount((double)cell.integer, unit);
    case CELL_REAL:
        return show_amount(cell.real, unit);
    case CELL_FLAG:
        return g_strdup(cell.flag ? "yes" : "no");
    default:
        return g_strdup("-");
    }
}

/* The columns that people are shown, and their widths. */
struct table_layout {
    const struct table *table;
    GPtrArray *columns;
    size_t *widths;
};

/* Line 0 holds the headings. The last column is never shortened, since nothing is aligned after it. */
static char *show_field(const struct table_layout *layout, size_t line, guint index)
{
    const struct column *column = layout->columns->pdata[index];

    if (line == 0)
        return g_strdup(column->heading);

    g_autofree char *text = show_cell(table_cell(layout->table, line - 1, column), column->unit);
    return index + 1 == layout->columns->len ? g_steal_pointer(&text) : shorten(text, column->unit);
}

static void append_line(GString *text, const struct table_layout *layout, size_t line)
{
    for (guint i = 0; i < layout->columns->len; i++) {
        const struct column *column = layout->columns->pdata[i];
        g_autofree char *field = show_field(layout, line, i);
        int padding = (int)(layout->widths[i] - width_of(field));

        if (column->unit > UNIT_PATH)
            g_string_append_printf(text, "%*s%s" GAP, padding, "", field);
        else
            g_string_append_printf(text, "%s%*s" GAP, field, i + 1 == layout->columns->len ? 0 : padding, "");
    }
    while (text->len && text->str[text->len - 1] == ' ')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '\n');
}

static void write_rows(const struct table *table, struct text_output *output)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_autofree size_t *widths = g_new0(size_t, table->columns->len);
    struct table_layout layout = {table, columns, widths};

    for (guint i = 0; i < table->columns->len; i++) {
        if (table_column(table, i)->heading)
            g_ptr_array_add(columns, table_column(table, i));
    }
    for (size_t line = 0; line <= table->rows->len; line++) {
        for (guint i = 0; i < columns->len; i++) {
            g_autofree char *field = show_field(&layout, line, i);

            widths[i] = MAX(widths[i], width_of(field));
        }
    }
    for (size_t line = 0; line <= table->rows->len && text_output_drain(output); line++)
        append_line(output->text, &layout, line);
}

/* A table of facts is printed with one fact to a line. */
static void write_facts(const struct table *table, struct text_output *output)
{
    size_t width = 0;

    for (guint i = 0; i < table->columns->len; i++)
        width = MAX(width, strlen(table_column(table, i)->heading));
    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);
        g_autofree char *value = show_cell(table_cell(table, 0, column), column->unit);

        g_string_append_printf(output->text, "%-*s" GAP "%s\n", (int)width, column->heading, value);
    }
}

static void append_wrapped(GString *text, const char *paragraph)
{
    g_autofree char *printable = text_printable(paragraph);
    g_auto(GStrv) words = g_strsplit(printable, " ", -1);
    size_t used = 0;

    for (char **word = words; *word; word++) {
        bool wraps = word != words && used + 1 + width_of(*word) > NOTICE_WIDTH;
        const char *separator = wraps ? "\n" GAP : word != words ? " " : "";

        g_string_append_printf(text, "%s%s", separator, *word);
        used = (wraps ? strlen(GAP) : used + strlen(separator)) + width_of(*word);
    }
    g_string_append_c(text, '\n');
}

void text_format_write(const struct document *document, struct text_output *output)
{
    bool several = document->tables->len > 1;
    guint opening = document_count_opening(document);

    if (document->title)
        append_wrapped(output->text, document->title);
    for (guint i = 0; i < opening; i++)
        append_wrapped(output->text, g_array_index(document->notices, struct notice, i).text);
    for (guint i = 0; i < document->tables->len && !output->failure; i++) {
        const struct table *table = document->tables->pdata[i];

        g_string_append(output->text, i || document->title || opening ? "\n" : "");
        if (several)
            g_string_append_printf(output->text, "%s:%s\n", table->name, table->rows->len ? "" : " none");
        if (table->facts)
            write_facts(table, output);
        else if (table->rows->len || !several)
            write_rows(table, output);
    }
    g_string_append(output->text, document->notices->len > opening ? "\n" : "");
    for (guint i = opening; i < document->notices->len; i++)
        append_wrapped(output->text, g_array_index(document->notices, struct notice, i).text);
}
