#include "commands/record.h"

#include "base/number.h"
#include "base/progress.h"
#include "base/text.h"
#include "collect/system/descriptor.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/confined/automatic_views.h"
#include "commands/counting/counting_options.h"
#include "commands/counting/exit_status.h"
#include "commands/counting/trace_options.h"
#include "commands/metrics/metrics_server.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIN_INTERVAL 100
#define MAX_INTERVAL 1000000000000000
#define LEAST_CAP 250000
#define GREATEST_CAP 1000000000000000

/* The command line, as typed. */
typedef struct words {
    struct record_words shared;
    char *output;
    char *rotate;
    char *max_size;
    char *listen;
    char *interval;
    GStrv events;
    char *ready_file;
    gboolean cti;
    struct trace_words trace;
    GStrv command;
} Words;

static void words_clear(struct words *words)
{
    record_words_clear(&words->shared);
    trace_words_clear(&words->trace);
    g_free(words->output);
    g_free(words->rotate);
    g_free(words->max_size);
    g_free(words->listen);
    g_free(words->interval);
    g_strfreev(words->events);
    g_free(words->ready_file);
    g_strfreev(words->command);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Words, words_clear)

static bool parse_words(struct words *words, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        RECORD_SCOPE_OPTIONS(&words->shared),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &words->output,
         "Write to FILE, not " RECORDING_DEFAULT_PATH
         "; %h is the host, %p dbmbpf's PID; keep the one before as FILE.old",
         "FILE"},
        RECORD_COUNTING_OPTIONS(&words->shared),
        {"cti", 0, 0, G_OPTION_ARG_NONE, &words->cti,
         "Also keep the targets of indirect jumps, indirect calls and returns", NULL},
        TRACE_OPTIONS(&words->trace),
        {"ready-file", 0, 0, G_OPTION_ARG_FILENAME, &words->ready_file, "Create PATH once counting has begun",
         "PATH"},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &words->interval,
         "Cut basic block vectors this often, as in 10k (default 100M); exactly so on a --dbmbpf=bbv build",
         "INSTRUCTIONS"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &words->events,
         "Also count a perf event, such as page-faults; may be repeated (needs root)", "EVENT"},
        {"rotate", 0, 0, G_OPTION_ARG_FILENAME, &words->rotate,
         "Go on in a new file this often, and keep the last as FILE.TIME", "SECONDS"},
        {"max-size", 0, 0, G_OPTION_ARG_FILENAME, &words->max_size,
         "Stop at this many bytes, as in 500M; with --rotate, drop the oldest files instead. With --trace "
         "the default is 2G",
         "SIZE"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &words->listen,
         "Serve OpenMetrics at /metrics on this PORT of loopback, or on IP:PORT", "ADDRESS"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "(-p PID | -a | --cgroup PATH | -- COMMAND...)",
        .summary =
            "Count what a program built with dbmbpf-cc executes. A program without markers is counted whole.",
        .examples = "Examples:\n"
                    "  sudo dbmbpf record -p \"$(pidof service)\" -d 5\n"
                    "  sudo dbmbpf record -a -d 10 --overhead 0.5\n"
                    "  dbmbpf record -- ./service --once\n"
                    "  dbmbpf record --interval 10M -- ./solver\n"
                    "  dbmbpf record --region parse -o parse.data -- make check\n"
                    "  dbmbpf record --trace --trace-window 1M:99M -- ./solver\n"
                    "  mpirun dbmbpf record -o rank.%h.%p.data -- ./solver\n"
                    "  sudo dbmbpf record -a --listen 9464 --rotate 3600 --max-size 1G\n",
        .options = entries,
        .takes_command = true,
    };

    words->command = command_parse(&syntax, argv, error);
    return words->command != NULL;
}

static bool check_words(const struct words *words, GError **error)
{
    unsigned scopes = record_words_count_scopes(&words->shared) + !!words->command[0];
    const char *problem = NULL;

    if (scopes == 0)
        problem = "give -p PID, -a, --cgroup PATH, or a command after --";
    else if (scopes > 1)
        problem = "give only one of -p PID, -a, --cgroup PATH and a command";
    else if (g_strcmp0(words->output, "") == 0 || g_strcmp0(words->output, "-") == 0)
        problem = "-o takes the name of a file; a recording cannot go to a stream";
    else if (g_strcmp0(words->ready_file, "") == 0)
        problem = "--ready-file takes the name of a file";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

/* The result is in `words`. */
static bool expand_output(struct words *words, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);

    for (const char *next = words->output ? words->output : RECORDING_DEFAULT_PATH; *next; next++) {
        if (*next != '%')
            g_string_append_c(path, *next);
        else if (*++next == 'h')
            g_string_append(path, g_get_host_name());
        else if (*next == 'p')
            g_string_append_printf(path, "%d", getpid());
        else if (*next == '%')
            g_string_append_c(path, '%');
        else
            return fail(
                error, DBMBPF_ERROR_USAGE,
                "-o knows %%h for the host and %%p for dbmbpf's PID; write any other %% in '%s' as %%%%",
                words->output);
    }
    g_free(words->output);
    words->output = g_strdup(path->str);
    return true;
}

static bool read_files(struct words *words, struct record_options *options, GError **error)
{
    if (words->rotate && words->interval)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--interval needs the whole run in one file; leave out --rotate");
    if (!expand_output(words, error))
        return false;
    options->output = words->output;
    options->ready_file = words->ready_file;
    return (!words->rotate ||
            number_parse_seconds("--rotate", words->rotate, &options->rotation_ns, error)) &&
           (!words->max_size || number_parse_scaled("--max-size", words->max_size, LEAST_CAP, GREATEST_CAP,
                                                    &options->max_size, error));
}

static bool read_interval(const struct words *words, struct record_options *options, GError **error)
{
    if (words->interval && options->mode != MODE_EXACT)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--interval needs every execution counted; give --mode exact, and no --every");
    return !words->interval || number_parse_scaled("--interval", words->interval, MIN_INTERVAL, MAX_INTERVAL,
                                                   &options->interval, error);
}

/* A sample would miss targets, and could not tell where a site last went. */
static bool read_cti(const struct words *words, struct record_options *options, GError **error)
{
    options->keeps_targets = words->cti;
    return !words->cti || options->mode == MODE_EXACT ||
           fail(error, DBMBPF_ERROR_USAGE, "--cti needs every execution counted; %s",
                options->mode == MODE_EVERY ? "leave out --every" : "give --mode exact");
}

static bool read_events(const struct words *words, struct record_options *options, GError **error)
{
    for (char **name = words->events; name && *name; name++) {
        const struct event *event = event_find(*name, error);

        if (!event)
            return false;
        if (g_strv_contains((const char *const *)name + 1, *name))
            continue;
        if (options->event_count == RECORDING_MAX_EVENTS)
            return fail(error, DBMBPF_ERROR_USAGE, "-e may be given at most %d times", RECORDING_MAX_EVENTS);
        options->events[options->event_count++] = event;
    }
    return true;
}

static char *describe(const struct record_progress *progress)
{
    g_autofree char *entries = text_count((double)progress->entries);
    g_autofree char *processes =
        progress->processes > 1 ? g_strdup_printf("%u processes, ", progress->processes) : g_strdup("");

    return g_strdup_printf("%s%u thread%s, %s region %s", processes, progress->threads,
                           progress->threads == 1 ? "" : "s", entries,
                           progress->entries == 1 ? "entry" : "entries");
}

static void show_status_line(const struct record_progress *progress)
{
    g_autofree char *counts = describe(progress);
    g_autofree char *line =
        g_strdup_printf("recording: %.1f s, %s (Ctrl-C stops)", (double)progress->elapsed_ns / 1e9, counts);

    status_line_show(line);
}

static void show_early_failure(const GError *error G_GNUC_UNUSED)
{
    command_say("recording has failed; the command runs on, and the reason follows when it ends");
}

static void show_following(void)
{
    command_say("the command has ended; recording its descendants until the time is up (Ctrl-C stops)");
}

static void say_what_was_written(const char *path, const struct record_result *result)
{
    bool plain = path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./_-")] == '\0';
    g_autofree char *word = plain ? g_strdup(path) : g_shell_quote(path);
    g_autofree char *counts = describe(&result->totals);
    g_autofree char *duration = text_duration((double)result->totals.elapsed_ns);
    bool is_default = g_str_equal(path, RECORDING_DEFAULT_PATH);

    if (!result->counted)
        command_say("nothing was counted: the process was idle, or never reached a region or a check in code "
                    "built with dbmbpf-cc");
    if (result->has_losses)
        command_say("some counts are incomplete; the report says which, and why");
    if (result->rotations) {
        command_say("wrote %u files over %s; the last is %s, and earlier ones are %s.TIME",
                    result->rotations + 1, duration, path, path);
        return;
    }
    command_say("wrote %s (%s, %s); read it with: dbmbpf report%s%s", path, duration, counts,
                is_default ? "" : " ", is_default ? "" : word);
}

static int conclude(const struct record_options *options, const struct record_result *result,
                    const GError *error)
{
    const char *path = options->output;
    int status = error ? command_fail(error) : EXIT_SUCCESS;

    if (result->is_full && options->rotation_ns) {
        command_say("the recording ended early, since a single file needs more than --max-size; raise that");
        status = EXIT_FAILURE;
    } else if (result->is_full && !options->traces) {
        command_say("the recording ended early, at its size cap; raise --max-size, or add --rotate to go on");
    }
    if (result->was_outlived)
        command_say("the recording ended with the command, whose descendants were still running%s",
                    options->duration_ns ? "" : "; give -d SECONDS to follow them");
    if (options->traces && !error)
        say_what_was_traced(options, result);
    if (!error)
        say_what_was_written(path, result);
    else if (result->written)
        command_say("%s holds what was recorded until then", path);
    return recorded_exit_status(result, status);
}

int command_record(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(Words) words = {0};
    g_autoptr(MetricsServer) server = NULL;
    int file = -1;
    struct record_options options = {.finished_file = &file};
    struct record_result result = {0};

    if (!parse_words(&words, argv, &error) || !check_words(&words, &error) ||
        !record_words_read(&words.shared, &options, &error) || !read_interval(&words, &options, &error) ||
        !read_cti(&words, &options, &error) || !read_events(&words, &options, &error) ||
        !read_files(&words, &options, &error) || !trace_words_read(&words.trace, &options, &error) ||
        (words.listen && !(server = metrics_server_start(words.listen, options.output, &error))))
        return command_fail(error);
    if (options.scope != SCOPE_COMMAND) {
        options.show_progress = show_status_line;
        record_running(&options, &result, &error);
        status_line_erase();
    } else {
        /* The terminal is the command's, so there is no status line. */
        options.show_early_failure = show_early_failure;
        options.show_following = show_following;
        record_command(&options, words.command, &result, &error);
    }
    g_clear_pointer(&server, metrics_server_stop);
    /* Views would take room that the cap has not allowed for. */
    if (!error && !result.is_full && !words.max_size) {
        g_auto(Descriptor) signals = automatic_views_block_signals();

        automatic_views_add(signals, file, options.output);
    }
    descriptor_close(&file);
    return conclude(&options, &result, error);
}
