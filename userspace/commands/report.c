#include "analysis/report.h"
#include "commands/commands.h"
#include "commands/view.h"

#include <stdlib.h>

static bool report(const struct view *view, const struct grouping *grouping, GError **error)
{
    g_autoptr(Recording) recording = recording_read(view->path, error);
    g_autoptr(Join) join = recording ? join_new(recording, grouping, error) : NULL;

    if (!join)
        return false;

    struct table *rows = NULL;
    g_autoptr(Document) document = report_document(join, &rows);
    return view_print(view, document, rows, "bytes", error);
}

static bool report_whole(const struct view *view, GError **error)
{
    g_autoptr(Recording) recording = recording_read(view->path, error);

    return recording && print_export(recording, view->whole, view->output, error);
}

static bool run(char **argv, GError **error)
{
    g_auto(View) view = {.takes_exports = true};
    struct grouping grouping;
    const GOptionEntry options[] = {
        VIEW_OPTIONS(view,
                     "Any of region (the default), thread, process, host, function, block, line and op, "
                     "joined by commas",
                     "Sort by this column instead of bytes"),
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary = "Show a recording, " RECORDING_DEFAULT_PATH
                   " unless FILE is given. Needs neither root nor the program.",
        .examples = "Examples:\n"
                    "  dbmbpf report\n"
                    "  dbmbpf report --by region,function --sort instructions -n 10\n"
                    "  dbmbpf report run.data --by line --format csv -o lines.csv\n"
                    "  dbmbpf report --format pprof -o profile.pb.gz\n",
        .options = options,
    };

    if (!view_parse(&view, &syntax, argv, error))
        return false;
    if (view.whole)
        return report_whole(&view, error);
    return grouping_parse(view.by, &grouping, error) && report(&view, &grouping, error);
}

int command_report(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
