#include "commands/top.h"

#include "base/number.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/counting/counting_options.h"
#include "commands/printing/folder.h"
#include "commands/terminal/display.h"
#include "commands/terminal/top_thread.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_REFRESH "1"
/* An own recording is rotated, so that neither it nor the cost of reading it grows for good. */
#define ROTATION_NS (600 * UINT64_C(1000000000))

typedef struct top_words {
    struct record_words record;
    gboolean is_batch;
    char *refresh;
    char *count;
    char *sort;
    GStrv files;
} TopWords;

static void top_words_clear(struct top_words *words)
{
    record_words_clear(&words->record);
    g_free(words->refresh);
    g_free(words->count);
    g_free(words->sort);
    g_strfreev(words->files);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TopWords, top_words_clear)

static bool parse_words(struct top_words *words, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        RECORD_SCOPE_OPTIONS(&words->record),
        RECORD_COUNTING_OPTIONS(&words->record),
        {"sort", 0, 0, G_OPTION_ARG_FILENAME, &words->sort,
         "By bytes (the default), instructions, entries, time, program or region", "COLUMN"},
        {"refresh", 0, 0, G_OPTION_ARG_FILENAME, &words->refresh,
         "Show new rates this often (default " DEFAULT_REFRESH ")", "SECONDS"},
        {"batch", 'b', 0, G_OPTION_ARG_NONE, &words->is_batch,
         "Print one table after another, as when there is no terminal", NULL},
        {"count", 'n', 0, G_OPTION_ARG_FILENAME, &words->count, "End after this many tables", "N"},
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

    words->files = command_parse(&syntax, argv, error);
    return words->files != NULL;
}

static bool check_words(const struct top_words *words, GError **error)
{
    const struct record_words *record = &words->record;

    if (record_words_count_scopes(record) + g_strv_length(words->files) != 1)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "give one of -p PID, -a, --cgroup PATH and the name of a recording");
    if (words->files[0] && (record->duration || record->all_code || record->regions || record->mode ||
                            record->every || record->overhead))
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

static bool read_settings(const struct top_words *words, struct top_settings *settings, GError **error)
{
    settings->is_batch = words->is_batch || !display_is_there();
    return read_order(words->sort, &settings->order, error) &&
           number_parse_seconds("--refresh", words->refresh ? words->refresh : DEFAULT_REFRESH,
                                &settings->refresh_ns, error) &&
           (!words->count ||
            number_parse_unsigned("-n", words->count, 1, INT32_MAX, &settings->count, error));
}

static bool follow_file(struct top_settings *settings, const char *path, GError **error)
{
    g_autofree char *real = realpath(path, NULL);

    settings->path = real ? real : path;
    struct top_view *view = top_view_start(settings);

    top_view_wait();
    return top_view_stop(view, error);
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
    struct top_view *view = top_view_start(settings);
    bool recorded = record_running(options, &result, &failure);
    bool viewed = top_view_stop(view, error);

    remove_folder(folder);
    if (viewed && !recorded)
        g_propagate_error(error, g_steal_pointer(&failure));
    return viewed && recorded;
}

int command_top(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(TopWords) words = {0};
    struct top_settings settings = {0};
    struct record_options options = {0};

    if (!parse_words(&words, argv, &error) || !check_words(&words, &error) ||
        !read_settings(&words, &settings, &error))
        return command_fail(error);
    bool is_well = words.files[0] ? follow_file(&settings, words.files[0], &error)
                                  : record_words_read(&words.record, &options, &error) &&
                                        record_and_follow(&settings, &options, &error);
    return is_well ? EXIT_SUCCESS : command_fail(error);
}
