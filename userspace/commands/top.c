#include "commands/top.h"

#include "base/number.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/counting/counting_options.h"
#include "commands/counting/modules_option.h"
#include "commands/printing/folder.h"
#include "commands/terminal/display.h"
#include "commands/terminal/top_thread.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_REFRESH "1"
/*
 * A recording that `top` makes itself is rotated, so that neither its size nor the cost of reading it keeps
 * growing.
 */
#define ROTATION_NS (600 * UINT64_C(1000000000))

typedef struct top_arguments {
    struct counting_options counting;
    gboolean is_batch;
    char *refresh;
    char *count;
    char *sort;
    GStrv files;
} TopArguments;

static void top_arguments_clear(struct top_arguments *typed)
{
    counting_options_clear(&typed->counting);
    g_free(typed->refresh);
    g_free(typed->count);
    g_free(typed->sort);
    g_strfreev(typed->files);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TopArguments, top_arguments_clear)

static bool parse_arguments(struct top_arguments *typed, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        RECORD_SCOPE_OPTIONS(&typed->counting),
        RECORD_COUNTING_OPTIONS(&typed->counting),
        {"sort", 0, 0, G_OPTION_ARG_FILENAME, &typed->sort,
         "By bytes (the default), instructions, entries, time, program or region", "COLUMN"},
        {"refresh", 0, 0, G_OPTION_ARG_FILENAME, &typed->refresh,
         "Show new rates this often (default " DEFAULT_REFRESH ")", "SECONDS"},
        {"batch", 'b', 0, G_OPTION_ARG_NONE, &typed->is_batch,
         "Print one table after another, as when there is no terminal", NULL},
        {"count", 'n', 0, G_OPTION_ARG_FILENAME, &typed->count, "End after this many tables", "N"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "(-p PID | -a | --cgroup PATH | FILE)",
        .summary =
            "Show regions by bytes and instructions per second, live. FILE is a recording that is being "
            "written, and needs no root.",
        .examples = "Examples:\n"
                    "  sudo dbmbpf top -p \"$(pidof service)\"\n"
                    "  sudo dbmbpf top -a --sort instructions\n"
                    "  dbmbpf top --batch -n 5 dbmbpf.data\n",
        .options = entries,
    };

    typed->files = command_parse(&syntax, argv, error);
    return typed->files != NULL;
}

static bool check_arguments(const struct top_arguments *typed, GError **error)
{
    const struct counting_options *counting = &typed->counting;

    if (counting_options_count_scopes(counting) + g_strv_length(typed->files) != 1)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "give one of -p PID, -a, --cgroup PATH and the name of a recording");
    if (typed->files[0] && (counting->duration || counting->all_code || counting->regions || counting->mode ||
                            counting->every || counting->overhead))
        return fail(
            error, DBMBPF_ERROR_USAGE,
            "options for counting are not for a FILE; give them to the 'dbmbpf record' that writes it");
    return true;
}

static bool read_order(const char *name, enum rate_column *order, GError **error)
{
    g_autofree char *names = g_strjoinv(", ", (char **)rate_column_names);

    for (*order = 0; *order < RATE_COLUMN_COUNT; ++*order) {
        if (!name || g_str_equal(name, rate_column_names[*order]))
            return true;
    }
    return fail(error, DBMBPF_ERROR_USAGE, "--sort takes one of %s, not '%s'", names, name);
}

static bool read_settings(const struct top_arguments *typed, struct top_settings *settings, GError **error)
{
    settings->is_batch = typed->is_batch || !display_is_available();
    return read_order(typed->sort, &settings->order, error) &&
           number_parse_seconds("--refresh", typed->refresh ? typed->refresh : DEFAULT_REFRESH,
                                &settings->refresh_ns, error) &&
           (!typed->count ||
            number_parse_unsigned("-n", typed->count, 1, INT32_MAX, &settings->count, error));
}

static bool follow_file(struct top_settings *settings, const char *path, GError **error)
{
    g_autofree char *real = realpath(path, NULL);

    settings->path = real ? real : path;
    struct top_thread *top = top_thread_start(settings);

    top_thread_wait();
    return top_thread_stop(top, error);
}

static bool record_and_follow(struct top_settings *settings, struct record_options *options, GError **error)
{
    g_autofree char *folder = g_build_filename(g_get_tmp_dir(), "dbmbpf-top-XXXXXX", NULL);
    struct record_result result = {0};
    g_autoptr(GError) failure = NULL;

    if (!g_mkdtemp(folder))
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot make a folder in %s: %s; set TMPDIR to another place",
                    g_get_tmp_dir(), g_strerror(errno));
    g_autofree char *path = g_build_filename(folder, RECORDING_DEFAULT_PATH, NULL);

    settings->path = options->output = path;
    settings->is_own = true;
    options->rotation_ns = ROTATION_NS;
    struct top_thread *top = top_thread_start(settings);
    bool recorded = record_running(options, &result, &failure);
    bool was_shown = top_thread_stop(top, error);

    remove_folder(folder);
    if (was_shown && !recorded)
        g_propagate_error(error, g_steal_pointer(&failure));
    return was_shown && recorded;
}

int command_top(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(TopArguments) typed = {0};
    struct top_settings settings = {0};
    struct record_options options = {0};

    if (!parse_arguments(&typed, argv, &error) || !check_arguments(&typed, &error) ||
        !read_settings(&typed, &settings, &error))
        return command_fail(error);
    bool succeeded = typed.files[0] ? follow_file(&settings, typed.files[0], &error)
                                    : counting_options_read(&typed.counting, &options, &error) &&
                                          record_and_follow(&settings, &options, &error);
    modules_option_explain(NULL, &options, &error);
    return succeeded ? EXIT_SUCCESS : command_fail(error);
}
