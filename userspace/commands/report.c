#include "commands/report.h"

#include "analysis/report/report.h"
#include "base/progress.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/row_options.h"
#include "output/backends/backend.h"

#include <stdlib.h>
#include <unistd.h>

static bool report(const struct row_options *row_options, const struct grouping *grouping, GError **error)
{
    g_autoptr(Recording) recording = recording_read(row_options->path, error);
    g_autoptr(Join) join = recording ? join_new(recording, grouping, error) : NULL;

    if (!join)
        return false;

    struct table *rows = NULL;
    g_autoptr(Document) document = report_document(join, &rows);
    return print_rows(row_options, document, rows, "bytes", error);
}

static bool report_whole(const struct row_options *row_options, bool without_source, GError **error)
{
    g_autoptr(Recording) recording = recording_read(row_options->path, error);

    return recording &&
           print_export(recording, row_options->export, without_source, row_options->output, error);
}

static bool report_to_backend(const struct row_options *row_options, const char *path, const char *argument,
                              GError **error)
{
    struct backend_library library;

    if (row_options->format_name || row_options->sort || row_options->limit_text || row_options->output ||
        !g_str_equal(row_options->by, "region"))
        return fail(
            error, DBMBPF_ERROR_USAGE,
            "a backend gets the whole recording and prints for itself; leave out --by, --format, --sort, "
            "--limit and --output");
    if (!backend_load(path, &library, error))
        return false;

    g_autoptr(Recording) recording = recording_read(row_options->path, error);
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
    g_auto(RowOptions) row_options = {.takes_exports = true};
    g_autofree char *backend = NULL;
    g_autofree char *argument = NULL;
    gboolean without_source = FALSE;
    struct grouping grouping;
    const GOptionEntry options[] = {
        ROW_OPTIONS(
            row_options,
            "Any of region (the default), thread, process, host, module, file, function, block, line and op, "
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

    if (!row_options_parse(&row_options, &syntax, argv, error))
        return false;
    if (without_source && row_options.export != export_find("html"))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--no-source needs --format html; no other format holds source text");
    if (backend)
        return report_to_backend(&row_options, backend, argument, error);
    if (argument)
        return fail(error, DBMBPF_ERROR_USAGE, "--backend-arg is for a backend; name one with --backend");
    if (row_options.export)
        return report_whole(&row_options, without_source, error);
    return grouping_parse(row_options.by, &grouping, error) && report(&row_options, &grouping, error);
}

int command_report(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
