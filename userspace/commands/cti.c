#include "commands/cti.h"

#include "analysis/cti/cti.h"
#include "base/number.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/row_options.h"

#include <stdlib.h>

#define MAX_HOTTEST 10000

static bool show(const struct row_options *row_options, const struct grouping *grouping, unsigned hottest,
                 GError **error)
{
    g_autoptr(Recording) recording = recording_read(row_options->path, error);
    g_autoptr(Cti) cti = recording ? cti_new(recording, grouping, error) : NULL;

    if (!cti)
        return false;

    struct table *rows = NULL;
    g_autoptr(Document) document = cti_document(cti, hottest, &rows);
    return print_rows(row_options, document, rows, cti_order(grouping), error);
}

static bool run(char **argv, GError **error)
{
    g_auto(RowOptions) row_options = {0};
    g_autofree char *hottest_text = NULL;
    uint64_t hottest = CTI_DEFAULT_HOTTEST;
    struct grouping grouping;
    const GOptionEntry options[] = {
        ROW_OPTIONS(row_options,
                    "Any of region (the default), thread, process, host, function and site, joined by commas",
                    "Sort by this column instead of transfers or executions"),
        {"hottest", 0, 0, G_OPTION_ARG_FILENAME, &hottest_text,
         "With --by site, name the N hottest targets of each (default: " G_STRINGIFY(CTI_DEFAULT_HOTTEST) ")",
         "N"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "[FILE]",
        .summary =
            "Show the branches, calls and returns of a recording, " RECORDING_DEFAULT_PATH
            " unless FILE is given.\nOne from dbmbpf record --cti also says where the indirect ones went.",
        .examples = "Examples:\n"
                    "  dbmbpf cti\n"
                    "  dbmbpf cti --by function --sort indirect_call\n"
                    "  dbmbpf cti --by site --sort targets -n 10\n"
                    "  dbmbpf cti run.data --by region,site --format csv -o sites.csv\n",
        .options = options,
    };

    if (!row_options_parse(&row_options, &syntax, argv, error) ||
        !grouping_parse_transfers(row_options.by, &grouping, error))
        return false;
    if (hottest_text && !grouping.by[BY_SITE])
        return fail(error, DBMBPF_ERROR_USAGE, "--hottest names the targets of sites, so it needs --by site");
    if (hottest_text && !number_parse_unsigned("--hottest", hottest_text, 0, MAX_HOTTEST, &hottest, error))
        return false;
    return show(&row_options, &grouping, (unsigned)hottest, error);
}

int command_cti(char **argv)
{
    g_autoptr(GError) error = NULL;

    return run(argv, &error) ? EXIT_SUCCESS : command_fail(error);
}
