#include "harness.h"

#include "output/tables/document_formats.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_ROWS 40

static char *path;

static void remove_file(void)
{
    unlink(path);
}

int harness_file(const uint8_t *data, size_t size)
{
    static int fd;

    if (!path) {
        fd = g_file_open_tmp("dbmbpf-fuzz-XXXXXX", &path, NULL);
        atexit(remove_file);
    }
    if (pwrite(fd, data, size, 0) != (ssize_t)size || ftruncate(fd, (off_t)size) != 0)
        g_error("cannot write the input to a file");
    return fd;
}

const char *harness_path(void)
{
    return path;
}

void harness_print(struct document *document, unsigned choice)
{
    static const enum format formats[] = {FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON};
    enum format format = formats[choice % G_N_ELEMENTS(formats)];
    FILE *sink = fopen("/dev/null", "we");

    for (guint i = 0; i < document->tables->len; i++) {
        const struct table *table = document->tables->pdata[i];

        g_ptr_array_set_size(table->rows, (gint)MIN(table->rows->len, MAX_ROWS));
    }
    if (format == FORMAT_CSV)
        g_ptr_array_remove_range(document->tables, 0, document->tables->len - 1);
    output_write(document, format, sink);
    fclose(sink);
}
