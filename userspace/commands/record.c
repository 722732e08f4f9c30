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
#include "commands/counting/modules_option.h"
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
typedef struct record_arguments {
    struct counting_options counting;
    char *output;
    char *rotate;
    char *max_size;
    char *listen;
    char *interval;
    char *modules;
    GStrv events;
    char *ready_file;
    gboolean cti;
    struct trace_options trace;
    GStrv command;
} RecordArguments;

static void record_arguments_clear(struct record_arguments *typed)
{
    counting_options_clear(&typed->counting);
    trace_options_clear(&typed->trace);
    g_free(typed->output);
    g_free(typed->rotate);
    g_free(typed->max_size);
    g_free(typed->listen);
    g_free(typed->interval);
    g_free(typed->modules);
    g_strfreev(typed->events);
    g_free(typed->ready_file);
    g_strfreev(typed->command);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RecordArguments, record_arguments_clear)

static bool parse_arguments(struct record_arguments *typed, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        RECORD_SCOPE_OPTIONS(&typed->counting),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &typed->output,
         "Write to FILE, not " RECORDING_DEFAULT_PATH
         "; %h is the host, %p dbmbpf's PID; keep the one before as FILE.old",
         "FILE"},
        RECORD_COUNTING_OPTIONS(&typed->counting),
        {"modules", 0, 0, G_OPTION_ARG_FILENAME, &typed->modules,
         "Count 'all' code of a command, whoever compiled it (the default), or only what is 'annotated' by "
         "dbmbpf-cc",
         "WHICH"},
        {"cti", 0, 0, G_OPTION_ARG_NONE, &typed->cti,
         "Also keep the targets of indirect jumps, indirect calls and returns", NULL},
        TRACE_OPTIONS(&typed->trace),
        {"ready-file", 0, 0, G_OPTION_ARG_FILENAME, &typed->ready_file, "Create PATH once counting has begun",
         "PATH"},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &typed->interval,
         "Cut basic block vectors this often, as in 10k (default 100M); exactly so on a --dbmbpf=bbv build",
         "INSTRUCTIONS"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &typed->events,
         "Also count a perf event, such as page-faults; may be repeated (needs root)", "EVENT"},
        {"rotate", 0, 0, G_OPTION_ARG_FILENAME, &typed->rotate,
         "Go on in a new file this often, and keep the last as FILE.TIME", "SECONDS"},
        {"max-size", 0, 0, G_OPTION_ARG_FILENAME, &typed->max_size,
         "Stop at this many bytes, as in 500M; with --rotate, drop the oldest files instead. With --trace "
         "the default is 2G",
         "SIZE"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &typed->listen,
         "Serve OpenMetrics at /metrics on this PORT of loopback, or on IP:PORT", "ADDRESS"},
        G_OPTION_ENTRY_NULL,
    };
    const struct command_syntax syntax = {
        .arguments = "(-p PID | -a | --cgroup PATH | -- COMMAND...)",
        .summary = "Count what any command executes. A program without markers is counted whole.\n"
                   "An attach, --mode sampled, --interval, --cti and --trace count only code built with "
                   "dbmbpf-cc.",
        .examples = "Examples:\n"
                    "  dbmbpf record -- gzip -k notes.txt\n"
                    "  sudo dbmbpf record -p \"$(pidof service)\" -d 5\n"
                    "  sudo dbmbpf record -a -d 10 --overhead 0.5\n"
                    "  dbmbpf record --modules annotated -- ./service --once\n"
                    "  dbmbpf record --interval 10M -- ./solver\n"
                    "  dbmbpf record --region parse -o parse.data -- make check\n"
                    "  dbmbpf record --trace --trace-window 1M:99M -- ./solver\n"
                    "  mpirun dbmbpf record -o rank.%h.%p.data -- ./solver\n"
                    "  sudo dbmbpf record -a --listen 9464 --rotate 3600 --max-size 1G\n",
        .options = entries,
        .takes_command = true,
    };

    typed->command = command_parse(&syntax, argv, error);
    return typed->command != NULL;
}

static bool check_arguments(const struct record_arguments *typed, GError **error)
{
    unsigned scopes = counting_options_count_scopes(&typed->counting) + !!typed->command[0];
    const char *problem = NULL;

    if (scopes == 0)
        problem = "give -p PID, -a, --cgroup PATH, or a command after --";
    else if (scopes > 1)
        problem = "give only one of -p PID, -a, --cgroup PATH and a command";
    else if (g_strcmp0(typed->output, "") == 0 || g_strcmp0(typed->output, "-") == 0)
        problem = "-o takes the name of a file; a recording cannot go to a stream";
    else if (g_strcmp0(typed->ready_file, "") == 0)
        problem = "--ready-file takes the name of a file";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

/* Replaces %h, %p and %% in the name of the output, in place. */
static bool expand_output(struct record_arguments *typed, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);

    for (const char *next = typed->output ? typed->output : RECORDING_DEFAULT_PATH; *next; next++) {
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
                typed->output);
    }
    g_free(typed->output);
    typed->output = g_strdup(path->str);
    return true;
}

static bool read_file_options(struct record_arguments *typed, struct record_options *options, GError **error)
{
    if (typed->rotate && typed->interval)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--interval needs the whole run in one file; leave out --rotate");
    if (!expand_output(typed, error))
        return false;
    options->output = typed->output;
    options->ready_file = typed->ready_file;
    return (!typed->rotate ||
            number_parse_seconds("--rotate", typed->rotate, &options->rotation_ns, error)) &&
           (!typed->max_size || number_parse_scaled("--max-size", typed->max_size, LEAST_CAP, GREATEST_CAP,
                                                    &options->max_size, error));
}

static bool read_interval(const struct record_arguments *typed, struct record_options *options,
                          GError **error)
{
    if (typed->interval && options->mode != MODE_EXACT)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--interval needs every execution counted; give --mode exact, and no --every");
    return !typed->interval || number_parse_scaled("--interval", typed->interval, MIN_INTERVAL, MAX_INTERVAL,
                                                   &options->interval, error);
}

/* Sampling would miss targets, and could not tell where a site last went. */
static bool read_cti(const struct record_arguments *typed, struct record_options *options, GError **error)
{
    options->keeps_targets = typed->cti;
    return !typed->cti || options->mode == MODE_EXACT ||
           fail(error, DBMBPF_ERROR_USAGE, "--cti needs every execution counted; %s",
                options->mode == MODE_EVERY ? "leave out --every" : "give --mode exact");
}

static bool read_events(const struct record_arguments *typed, struct record_options *options, GError **error)
{
    for (char **name = typed->events; name && *name; name++) {
        const struct event *event = event_find(*name, error);

        if (!event)
            return false;
        /* An event that is given twice counts once. */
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

static void say_what_was_written(const struct record_options *options, const struct record_result *result)
{
    const char *path = options->output;
    bool plain = path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./_-")] == '\0';
    g_autofree char *word = plain ? g_strdup(path) : g_shell_quote(path);
    g_autofree char *counts = describe(&result->totals);
    g_autofree char *duration = text_duration((double)result->totals.elapsed_ns);
    bool is_default = g_str_equal(path, RECORDING_DEFAULT_PATH);

    if (!result->counted && options->translates)
        command_say("nothing was counted: the command ended, or the time was up, before counting began");
    else if (!result->counted)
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

/* Tells the user how the recording ended, and returns the exit status. */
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
        say_what_was_written(options, result);
    else if (result->written)
        command_say("%s holds what was recorded until then", path);
    return recorded_exit_status(result, status);
}

int command_record(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(RecordArguments) typed = {0};
    g_autoptr(MetricsServer) server = NULL;
    int file = -1;
    struct record_options options = {.finished_file = &file};
    struct record_result result = {0};

    if (!parse_arguments(&typed, argv, &error) || !check_arguments(&typed, &error) ||
        !counting_options_read(&typed.counting, &options, &error) ||
        !read_interval(&typed, &options, &error) || !read_cti(&typed, &options, &error) ||
        !read_events(&typed, &options, &error) || !read_file_options(&typed, &options, &error) ||
        !trace_options_read(&typed.trace, &options, &error) ||
        !modules_option_read(typed.modules, typed.command[0], &options, &error) ||
        (typed.listen && !(server = metrics_server_start(typed.listen, options.output, &error))))
        return command_fail(error);
    if (options.scope != SCOPE_COMMAND) {
        options.show_progress = show_status_line;
        record_running(&options, &result, &error);
        status_line_erase();
    } else {
        /* The terminal is the command's, so there is no status line. */
        options.show_early_failure = show_early_failure;
        options.show_following = show_following;
        record_command(&options, typed.command, &result, &error);
    }
    modules_option_explain(typed.modules, &options, &error);
    g_clear_pointer(&server, metrics_server_stop);
    /* SQL views would take room that --max-size has not allowed for. */
    if (!error && !result.is_full && !typed.max_size) {
        g_auto(Descriptor) signals = automatic_views_block_signals();

        automatic_views_add(signals, file, options.output);
    }
    descriptor_close(&file);
    return conclude(&options, &result, error);
}
