#include "analysis/report.h"
#include "base/number.h"
#include "commands/commands.h"
#include "commands/print.h"

#include <stdlib.h>

#define DEFAULT_TABLE_ROWS 25

struct request {
    const char *path;
    struct grouping grouping;
    enum format format;
    const char *sort; /* NULL for bytes, which are shown wherever there are any */
    uint64_t limit;   /* 0 for none */
    const char *output;
};

static void limit_rows(struct document *document, struct table *rows, uint64_t limit)
{
    if (limit == 0 || rows->rows->len <= limit)
        return;

    struct notice notice = {"rows_left_out",
                            g_strdup_printf("Rows left out: %u of %u; -n 0 shows them all.",
                                            rows->rows->len - (guint)limit, rows->rows->len)};
    g_array_prepend_val(document->notices, notice);
    g_ptr_array_set_size(rows->rows, (gint)limit);
}

static bool report(const struct request *request, GError **error)
{
    g_autoptr(Recording) recording = recording_read(request->path, error);
    g_autoptr(Join) join = recording ? join_new(recording, &request->grouping, error) : NULL;

    if (!join)
        return false;

    struct table *rows = NULL;
    g_autoptr(Document) document = report_document(join, &rows);
    const struct column *sort = table_find_column(rows, request->sort ? request->sort : "bytes", error);
    if (!sort)
        return false;
    table_sort(rows, sort);
    if (request->sort)
        table_show(rows, sort);
    limit_rows(document, rows, request->limit);
    if (request->format != FORMAT_JSON)
        document_keep_table(document, REPORT_ROWS, NULL);
    return print_document(document, request->format, request->output, request->path, error);
}

static bool run(char **argv, GError **error)
{
    g_autofree char *by = NULL;
    g_autofree char *format = NULL;
    g_autofree char *sort = NULL;
    g_autofree char *limit = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"by", 0, 0, G_OPTION_ARG_FILENAME, &by,
         "Any of region (the default), thread, process, function, block, line and op, joined by commas",
         "LIST"},
        FORMAT_OPTION(&format),
        {"sort", 0, 0, G_OPTION_ARG_FILENAME, &sort, "Sort by this column instead of bytes", "COLUMN"},
        {"limit", 'n', 0, G_OPTION_ARG_FILENAME, &limit,
         "Show the first N rows, or all with 0 (default: " G_STRINGIFY(
             DEFAULT_TABLE_ROWS) " in a table, otherwise all)",
         "N"},
        OUTPUT_OPTION(&output),
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary = "Show a recording, " RECORDING_DEFAULT_PATH
                   " unless FILE is given. Needs neither root nor the program.",
        .examples = "Examples:\n"
                    "  dbmbpf report\n"
                    "  dbmbpf report --by region,function --sort instructions -n 10\n"
                    "  dbmbpf report run.data --by line --format csv -o lines.csv\n",
        .options = options,
    };
    g_auto(GStrv) files = command_parse(&syntax, argv, error);

    if (!files)
        return false;
    if (g_strv_length(files) > 1)
        return fail(error, DBMBPF_ERROR_USAGE, "report takes one recording, but '%s' is a second", files[1]);

    struct request request = {
        .path = files[0] ? files[0] : RECORDING_DEFAULT_PATH,
        .sort = sort,
        .output = output,
    };
    if (!grouping_parse(by ? by : "region", &request.grouping, error) ||
        !format_parse(format ? format : "table", &request.format, error))
        return false;
    request.limit = request.format == FORMAT_TABLE ? DEFAULT_TABLE_ROWS : 0;
    if (limit && !number_parse_unsigned("--limit", limit, 0, INT32_MAX, &request.limit, error))
        return false;
    return report(&request, error);
}

int command_report(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
