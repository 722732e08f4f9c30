#include "commands/printing/row_options.h"

#include "analysis/report/report.h"
#include "base/number.h"

void view_clear(struct view *view)
{
    g_free(view->by);
    g_free(view->format_name);
    g_free(view->sort);
    g_free(view->limit_text);
    g_free(view->output);
    g_free(view->path);
}

const char *view_format_help(const struct view *view)
{
    g_autofree char *exports = export_names();
    g_autofree char *help = g_strconcat(FORMAT_HELP "; or for the whole recording ", exports, NULL);

    return view->takes_exports ? g_intern_string(help) : FORMAT_HELP;
}

static bool check_export(const struct view *view, GError **error)
{
    const char *unusable = view->by ? "--by" : view->sort ? "--sort" : view->limit_text ? "--limit" : NULL;

    if (unusable)
        return fail(
            error, DBMBPF_ERROR_USAGE,
            "--format %s holds the whole recording and takes no %s; leave that out, or use table, csv "
            "or json",
            view->whole->name, unusable);
    return true;
}

static bool parse_format(struct view *view, GError **error)
{
    if (format_parse(view->format_name ? view->format_name : "table", &view->format,
                     view->takes_exports ? NULL : error))
        return true;

    g_autofree char *exports = export_names();
    return view->takes_exports &&
           fail(error, DBMBPF_ERROR_USAGE, "--format takes table, csv, json, %s, not '%s'", exports,
                view->format_name);
}

bool view_parse(struct view *view, const struct command_syntax *syntax, char **argv, GError **error)
{
    view->path = command_parse_recording(syntax, argv, error);
    return view->path && view_parse_options(view, error);
}

bool view_parse_options(struct view *view, GError **error)
{
    view->whole = view->takes_exports ? export_find(view->format_name) : NULL;
    if (view->whole)
        return check_export(view, error);
    view->by = view->by ? view->by : g_strdup("region");
    if (!parse_format(view, error))
        return false;
    view->limit = view->format == FORMAT_TABLE ? VIEW_TABLE_ROWS : 0;
    return !view->limit_text ||
           number_parse_unsigned("--limit", view->limit_text, 0, INT32_MAX, &view->limit, error);
}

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

bool view_print(const struct view *view, struct document *document, struct table *rows, const char *order,
                GError **error)
{
    const struct column *sort = table_find_column(rows, view->sort ? view->sort : order, error);

    if (!sort)
        return false;
    table_sort(rows, sort);
    if (view->sort)
        table_show(rows, sort);
    limit_rows(document, rows, view->limit);
    if (view->format == FORMAT_CSV)
        document_keep_table(document, REPORT_ROWS, NULL);
    else if (view->format == FORMAT_TABLE)
        g_ptr_array_remove_index(document->tables, REPORT_FACTS_INDEX);
    return print_document(document, view->format, view->output, view->path, error);
}
