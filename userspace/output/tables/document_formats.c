
#include "output/tables/document_formats.h"

#include "output/tables/csv_format.h"
#include "output/tables/json_format.h"
#include "output/tables/text_format.h"

static const struct {
    const char *name;
    void (*write)(const struct document *document, struct text_output *output);
} formats[] = {
    [FORMAT_TABLE] = {"table", text_format_write},
    [FORMAT_CSV] = {"csv", csv_format_write},
    [FORMAT_JSON] = {"json", json_format_write},
};

bool format_parse(const char *name, enum format *format, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_str_equal(formats[i].name, name)) {
            *format = i;
            return true;
        }
    }
    return fail(error, DBMBPF_ERROR_USAGE, "--format takes table, csv or json, not '%s'", name);
}

int output_write(const struct document *document, enum format format, FILE *file)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct text_output output = {.file = file, .text = text};

    formats[format].write(document, &output);
    text_output_flush(&output);
    return output.failure;
}
