#include "output/sink.h"

#include <errno.h>

#define DRAIN_BYTES 65536

static const struct {
    const char *name;
    void (*write)(const struct document *document, struct sink *sink);
} formats[] = {
    [FORMAT_TABLE] = {"table", write_table},
    [FORMAT_CSV] = {"csv", write_csv},
    [FORMAT_JSON] = {"json", write_json},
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

static void flush(struct sink *sink)
{
    if (!sink->failure && (fwrite(sink->text->str, 1, sink->text->len, sink->file) != sink->text->len ||
                           fflush(sink->file) != 0))
        sink->failure = errno;
    g_string_truncate(sink->text, 0);
}

bool sink_drain(struct sink *sink)
{
    if (sink->text->len >= DRAIN_BYTES)
        flush(sink);
    return !sink->failure;
}

void append_real(GString *text, double value)
{
    g_string_append_printf(text, "%.6f", value);
    while (text->str[text->len - 1] == '0' && text->str[text->len - 2] != '.')
        g_string_truncate(text, text->len - 1);
}

int output_write(const struct document *document, enum format format, FILE *file)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct sink sink = {.file = file, .text = text};

    formats[format].write(document, &sink);
    flush(&sink);
    return sink.failure;
}
