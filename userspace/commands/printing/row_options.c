#include "commands/printing/row_options.h"

#include "analysis/report/report.h"
#include "base/number.h"

void row_options_clear(struct row_options *options)
{
    g_free(options->by);
    g_free(options->format_name);
    g_free(options->sort);
    g_free(options->limit_text);
    g_free(options->output);
    g_free(options->path);
}

const char *row_options_format_help(const struct row_options *options)
{
    g_autofree char *exports = export_names();
    g_autofree char *help = g_strconcat(FORMAT_HELP "; or for the whole recording ", exports, NULL);

    return options->takes_exports ? g_intern_string(help) : FORMAT_HELP;
}

static bool check_export(const struct row_options *options, GError **error)
{
    const char *unusable = options->by           ? "--by"
                           : options->sort       ? "--sort"
                           : options->limit_text ? "--limit"
                                                 : NULL;

    if (unusable)
        return fail(
            error, DBMBPF_ERROR_USAGE,
            "--format %s holds the whole recording and takes no %s; leave that out, or use table, csv "
            "or json",
            options->export->name, unusable);
    return true;
}

static bool parse_format(struct row_options *options, GError **error)
{
    if (format_parse(options->format_name ? options->format_name : "table", &options->format,
                     options->takes_exports ? NULL : error))
        return true;

    g_autofree char *exports = export_names();
    return options->takes_exports &&
           fail(error, DBMBPF_ERROR_USAGE, "--format takes table, csv, json, %s, not '%s'", exports,
                options->format_name);
}

bool row_options_parse(struct row_options *options, const struct command_syntax *syntax, char **argv,
                       GError **error)
{
    options->path = command_parse_recording(syntax, argv, error);
    return options->path && row_options_resolve(options, error);
}

bool row_options_resolve(struct row_options *options, GError **error)
{
    options->export = options->takes_exports ? export_find(options->format_name) : NULL;
    if (options->export)
        return check_export(options, error);
    options->by = options->by ? options->by : g_strdup("region");
    if (!parse_format(options, error))
        return false;
    options->limit = options->format == FORMAT_TABLE ? DEFAULT_TABLE_ROWS : 0;
    return !options->limit_text ||
           number_parse_unsigned("--limit", options->limit_text, 0, INT32_MAX, &options->limit, error);
}

static void limit_rows(struct document *document, struct table *rows, uint64_t limit)
{
    if (limit == 0 || rows->rows->len <= limit)
        return;

    struct notice notice = {"rows_left_out",
                            g_strdup_printf("Rows left out: %u of %u; -n 0 shows them all.",
                                            rows->rows->len - (guint)limit, rows->rows->len),
                            false};
    g_array_insert_val(document->notices, document_count_opening(document), notice);
    g_ptr_array_set_size(rows->rows, (gint)limit);
}

bool print_rows(const struct row_options *options, struct document *document, struct table *rows,
                const char *order, GError **error)
{
    const struct column *sort = table_find_column(rows, options->sort ? options->sort : order, error);

    if (!sort)
        return false;
    table_sort(rows, sort);
    if (options->sort)
        table_show(rows, sort);
    limit_rows(document, rows, options->limit);
    if (options->format == FORMAT_CSV)
        document_keep_table(document, REPORT_ROWS, NULL);
    else if (options->format == FORMAT_TABLE)
        g_ptr_array_remove_index(document->tables, REPORT_FACTS_INDEX);
    return print_document(document, options->format, options->output, options->path, error);
}
