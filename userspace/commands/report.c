#include "commands/report.h"

#include "analysis/report/report.h"
#include "base/progress.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/row_options.h"
#include "output/backends/backend.h"

#include <stdlib.h>
#include <unistd.h>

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

static bool report_whole(const struct view *view, bool without_source, GError **error)
{
    g_autoptr(Recording) recording = recording_read(view->path, error);

    return recording && print_export(recording, view->whole, without_source, view->output, error);
}

static bool report_to_backend(const struct view *view, const char *path, const char *argument, GError **error)
{
    struct backend_library library;

    if (view->format_name || view->sort || view->limit_text || view->output ||
        !g_str_equal(view->by, "region"))
        return fail(
            error, DBMBPF_ERROR_USAGE,
            "a backend gets the whole recording and prints for itself; leave out --by, --format, --sort, "
            "--limit and --output");
    if (!backend_load(path, &library, error))
        return false;

    g_autoptr(Recording) recording = recording_read(view->path, error);
    if (isatty(STDOUT_FILENO))
        progress_mute();

    g_autoptr(Document) remarks = recording ? backend_run(&library, argument, recording, error) : NULL;
    if (!remarks || !command_flush(error))
        return false;
    say_notices(remarks);
    return true;
}

static bool run(char **argv, GError **error)
{
    g_auto(View) view = {.takes_exports = true};
    g_autofree char *backend = NULL;
    g_autofree char *argument = NULL;
    gboolean without_source = FALSE;
    struct grouping grouping;
    const GOptionEntry options[] = {
        VIEW_OPTIONS(view,
                     "Any of region (the default), thread, process, host, function, block, line and op, "
                     "joined by commas",
                     "Sort by this column instead of bytes"),
        {"backend", 0, 0, G_OPTION_ARG_FILENAME, &backend, "Give the recording to an analysis of your own",
         "LIB.so"},
        {"backend-arg", 0, 0, G_OPTION_ARG_FILENAME, &argument, "Pass this to the backend", "TEXT"},
        {"no-source", 0, 0, G_OPTION_ARG_NONE, &without_source,
         "With --format html, leave out the text of source lines", NULL},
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
                    "  dbmbpf report --format html -o report.html\n"
                    "  dbmbpf report --format pprof -o profile.pb.gz\n"
                    "  dbmbpf report --backend counter.so --backend-arg parse\n",
        .options = options,
    };

    if (!view_parse(&view, &syntax, argv, error))
        return false;
    if (without_source && view.whole != export_find("html"))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--no-source needs --format html; no other format holds source text");
    if (backend)
        return report_to_backend(&view, backend, argument, error);
    if (argument)
        return fail(error, DBMBPF_ERROR_USAGE, "--backend-arg is for a backend; name one with --backend");
    if (view.whole)
        return report_whole(&view, without_source, error);
    return grouping_parse(view.by, &grouping, error) && report(&view, &grouping, error);
}

int command_report(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
