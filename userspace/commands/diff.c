#include "commands/diff.h"

#include "analysis/diff/diff_report.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/row_options.h"

#include <stdlib.h>
#include <string.h>

#define SELF "self_"
#define LIMIT_PATTERN "^[^=]+=[0-9]{0,9}\\.?[0-9]{1,9}%\\z"

static bool check_metric(const char *name, const struct grouping *grouping, GError **error)
{
    bool is_self = g_str_has_prefix(name, SELF);
    g_autoptr(GString) choices = g_string_new(NULL);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (g_str_equal(name + (is_self ? strlen(SELF) : 0), metric_name(metric)))
            return !is_self || grouping->by[BY_REGION] ||
                   fail(error, DBMBPF_ERROR_USAGE, "%s needs --by region", name);
        g_string_append_printf(choices, "%s, ", metric_name(metric));
    }
    return fail(error, DBMBPF_ERROR_USAGE,
                "there is no metric '%s'; choose from %sor one of them after " SELF, name, choices->str);
}

static bool add_metric(struct diff_options *options, const char *name, long double limit, GError **error)
{
    if (!check_metric(name, &options->grouping, error))
        return false;
    if (g_ptr_array_find_with_equal_func(options->metrics, name, g_str_equal, NULL))
        return limit == DIFF_NO_LIMIT || fail(error, DBMBPF_ERROR_USAGE, "--fail-above has %s twice", name);
    g_ptr_array_add(options->metrics, g_strdup(name));
    g_array_append_val(options->limits, limit);
    return true;
}

static bool add_limit(struct diff_options *options, const char *text, GError **error)
{
    if (!g_regex_match_simple(LIMIT_PATTERN, text, G_REGEX_RAW, 0))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--fail-above takes a metric and a percentage, as in bytes=5%%, not '%s'", text);

    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    return add_metric(options, parts[0], strtold(parts[1], NULL), error);
}

static bool choose_metrics(struct diff_options *options, char **limits, const char *shown, GError **error)
{
    g_auto(GStrv) names = g_strsplit(shown ? shown : limits ? "" : "bytes,instructions", ",", -1);

    for (; limits && *limits; limits++) {
        if (!add_limit(options, *limits, error))
            return false;
    }
    for (char **name = names; *name; name++) {
        if (!add_metric(options, *name, DIFF_NO_LIMIT, error))
            return false;
    }
    return options->metrics->len || check_metric("", &options->grouping, error);
}

static bool choose_rows(struct grouping *grouping, const char *by, GError **error)
{
    return grouping_parse(by, grouping, error) &&
           (!grouping->by[BY_BLOCK] ||
            fail(error, DBMBPF_ERROR_USAGE,
                 "blocks have no names that outlast a build; use --by function or --by line"));
}

static bool compare(const struct row_options *row_options, char **files, const struct diff_options *options,
                    enum outcome *outcome, GError **error)
{
    g_autoptr(Recording) old = recording_read(files[SIDE_OLD], error);
    g_autoptr(Recording) new = old ? recording_read(files[SIDE_NEW], error) : NULL;
    g_autoptr(Join) old_join = new ? join_new(old, &options->grouping, error) : NULL;
    g_autoptr(Join) new_join = old_join ? join_new(new, &options->grouping, error) : NULL;

    if (!new_join)
        return false;

    struct table *rows = NULL;
    g_autoptr(Diff) diff = diff_new(old_join, new_join, options);
    g_autoptr(Document) document = diff_document(diff, &rows);
    const char *verdict = g_array_index(document->notices, struct notice, 0).text;
    if (!print_rows(row_options, document, rows, "rank", error))
        return false;
    /* A CI job's log should say why it failed, even if the rows went to a file or are JSON. */
    if (diff->outcome != OUTCOME_PASS && row_options->format != FORMAT_CSV &&
        (row_options->output || row_options->format == FORMAT_JSON))
        command_say("%s", verdict);
    *outcome = diff->outcome;
    return true;
}

static bool take_files(struct row_options *row_options, char **files, GError **error)
{
    if (g_strv_length(files) != SIDE_COUNT)
        return fail(error, DBMBPF_ERROR_USAGE, "diff takes two recordings, OLD and NEW");
    row_options->path = g_strdup(files[SIDE_NEW]);
    return row_options_resolve(row_options, error) &&
           (!row_options->output || check_output_is_not_input(row_options->output, files[SIDE_OLD], error));
}

static bool run(char **argv, enum outcome *outcome, GError **error)
{
    g_auto(RowOptions) row_options = {0};
    g_auto(GStrv) limits = NULL;
    g_auto(GStrv) only = NULL;
    g_autofree char *shown = NULL;
    gboolean totals = FALSE, same_rows = FALSE;
    const GOptionEntry entries[] = {
        {"fail-above", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &limits,
         "Exit with 1 if a row's METRIC grew by more than N%; may be repeated", "METRIC=N%"},
        {"total", 0, 0, G_OPTION_ARG_NONE, &totals,
         "Compare totals instead of figures per entry, call or second", NULL},
        {"only", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &only,
         "Compare only rows with this name, in which * and ? are wildcards; may be repeated", "NAME"},
        {"same-rows", 0, 0, G_OPTION_ARG_NONE, &same_rows, "Exit with 2 if a row is new or gone", NULL},
        {"metrics", 0, 0, G_OPTION_ARG_FILENAME, &shown,
         "Show these besides those with a limit (default: bytes,instructions if none has)", "LIST"},
        ROW_OPTIONS(
            row_options,
            "Any of region (the default), function, line, op, thread, process and host, joined by commas",
            "Sort by this column instead of putting the worst first"),
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "OLD NEW",
        .summary = "Compare two recordings, of any builds, by name and per entry.\n"
                   "The status is 0 for a pass, 1 for a regression, and 2 if they cannot be compared.",
        .examples = "Examples:\n"
                    "  dbmbpf diff dbmbpf.data.old dbmbpf.data\n"
                    "  dbmbpf diff main.data branch.data --fail-above bytes=5% --fail-above instructions=2%\n"
                    "  dbmbpf diff main.data branch.data --by function --total --format csv\n",
        .options = entries,
    };
    g_auto(GStrv) files = command_parse(&syntax, argv, error);
    g_autoptr(GPtrArray) metrics = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) percentages = g_array_new(FALSE, FALSE, sizeof(long double));
    struct diff_options options = {
        .metrics = metrics, .limits = percentages, .only = only, .totals = totals, .same_rows = same_rows};

    return files && take_files(&row_options, files, error) &&
           choose_rows(&options.grouping, row_options.by, error) &&
           choose_metrics(&options, limits, shown, error) &&
           compare(&row_options, files, &options, outcome, error);
}

int command_diff(char **argv)
{
    g_autoptr(GError) error = NULL;
    enum outcome outcome = OUTCOME_INCOMPARABLE;

    /* Status 1 must mean a regression, so every error exits as OUTCOME_INCOMPARABLE. */
    if (!run(argv, &outcome, &error))
        command_fail(error);
    return (int)outcome;
}
