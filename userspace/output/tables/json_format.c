#include "output/tables/json_format.h"

#include "base/text.h"
#include "output/buffers/decimal.h"

#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/*
 * json-c escapes these itself. It would pass on any other byte, even invalid UTF-8, so those are escaped
 * first.
 */
#define ASCII_CONTROLS "\1\2\3\4\5\6\a\b\t\n\v\f\r\16\17\20\21\22\23\24\25\26\27\30\31\32\33\34\35\36\37"

json_object *json_of_cell(struct cell cell)
{
    g_autoptr(GString) text = NULL;

    switch (cell.type) {
    case CELL_TEXT:
        text = g_string_new(NULL);
        text_append_printable(text, cell.text, ASCII_CONTROLS);
        return json_object_new_string(text->str);
    case CELL_INTEGER:
        return json_object_new_uint64(cell.integer);
    case CELL_REAL:
        text = g_string_new(NULL);
        append_real(text, cell.real);
        return json_object_new_double_s(cell.real, text->str);
    case CELL_FLAG:
        return json_object_new_boolean(cell.flag);
    default:
        return NULL;
    }
}

static void add_property(json_object *object, const char *name, struct cell cell)
{
    json_object_object_add_ex(object, name, json_of_cell(cell),
                              JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_ADD_CONSTANT_KEY);
}

static void append_object(GString *text, json_object *object)
{
    g_string_append(text, json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void append_row(GString *text, const struct table *table, size_t row)
{
    g_autoptr(json_object) object = json_object_new_object();

    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);

        if (column->name)
            add_property(object, column->name, table_cell(table, row, column));
    }
    append_object(text, object);
}

static void write_table(const struct table *table, struct text_output *output)
{
    g_string_append_printf(output->text, "  \"%s\": ", table->name);
    if (table->facts) {
        append_row(output->text, table, 0);
        g_string_append(output->text, ",\n");
        return;
    }
    g_string_append_c(output->text, '[');
    for (guint i = 0; i < table->rows->len && text_output_drain(output); i++) {
        g_string_append(output->text, i ? ",\n    " : "\n    ");
        append_row(output->text, table, i);
    }
    g_string_append(output->text, "\n  ],\n");
}

void json_format_write(const struct document *document, struct text_output *output)
{
    g_string_append(output->text, "{\n");
    for (guint i = 0; i < document->tables->len; i++)
        write_table(document->tables->pdata[i], output);
    g_string_append(output->text, "  \"notices\": [");
    for (guint i = 0; i < document->notices->len; i++) {
        const struct notice *notice = &g_array_index(document->notices, struct notice, i);
        g_autoptr(json_object) object = json_object_new_object();

        add_property(object, "kind", cell_text(notice->kind));
        add_property(object, "text", cell_text(notice->text));
        g_string_append(output->text, i ? ",\n    " : "\n    ");
        append_object(output->text, object);
    }
    g_string_append(output->text, "\n  ]\n}\n");
}
