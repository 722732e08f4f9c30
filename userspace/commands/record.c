#include "collect/record.h"

#include "base/number.h"
#include "base/progress.h"
#include "base/text.h"
#include "commands/commands.h"
#include "layout/control.h"
#include "recording/records.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SIGNAL_BASE 128
#define MAX_EVERY 1000000000
#define MIN_INTERVAL 100
#define MAX_INTERVAL 1000000000000000
#define DEFAULT_OVERHEAD_PERCENT 1
#define LEAST_OVERHEAD_PERCENT 0.01

/* The command line, as typed. */
typedef struct words {
    char *output;
    char *duration;
    GStrv pids;
    gboolean all_processes;
    GStrv cgroups;
    char *mode;
    char *every;
    char *overhead;
    char *interval;
    GStrv events;
    char *ready_file;
    gboolean all_code;
    gboolean cti;
    GStrv regions;
    GStrv command;
} Words;

static void words_clear(struct words *words)
{
    g_free(words->output);
    g_free(words->duration);
    g_strfreev(words->pids);
    g_strfreev(words->cgroups);
    g_free(words->mode);
    g_free(words->every);
    g_free(words->overhead);
    g_free(words->interval);
    g_strfreev(words->events);
    g_free(words->ready_file);
    g_strfreev(words->regions);
    g_strfreev(words->command);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Words, words_clear)

static bool parse_words(struct words *words, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &words->pids,
         "Attach to a running process and its descendants (needs root)", "PID"},
        {"all", 'a', 0, G_OPTION_ARG_NONE, &words->all_processes,
         "Attach to every process built with dbmbpf-cc (needs root)", NULL},
        {"cgroup", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words->cgroups,
         "Likewise, in this cgroup and those below it", "PATH"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &words->output,
         "Write to FILE, not " RECORDING_DEFAULT_PATH "; keep the one before as FILE.old", "FILE"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &words->duration, "Stop counting after this long",
         "SECONDS"},
        {"all-code", 0, 0, G_OPTION_ARG_NONE, &words->all_code, "Also count the code outside regions", NULL},
        {"region", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words->regions,
         "Count only this region and those inside it; may be repeated", "NAME"},
        {"cti", 0, 0, G_OPTION_ARG_NONE, &words->cti,
         "Also keep the targets of indirect jumps, indirect calls and returns", NULL},
        {"ready-file", 0, 0, G_OPTION_ARG_FILENAME, &words->ready_file, "Create PATH once counting has begun",
         "PATH"},
        {"mode", 0, 0, G_OPTION_ARG_FILENAME, &words->mode,
         "'exact', or 'sampled', which is the default for -a and --cgroup", "MODE"},
        {"every", 0, 0, G_OPTION_ARG_FILENAME, &words->every,
         "In exact mode, count a random one in N executions of each region", "N"},
        {"overhead", 0, 0, G_OPTION_ARG_FILENAME, &words->overhead,
         "In sampled mode, slow the processes by at most this much (default " G_STRINGIFY(
             DEFAULT_OVERHEAD_PERCENT) ")",
         "PERCENT"},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &words->interval,
         "Cut basic block vectors this often, as in 10k (default 100M); exactly so on a --dbmbpf=bbv build",
         "INSTRUCTIONS"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &words->events,
         "Also count a perf event, such as page-faults; may be repeated (needs root)", "EVENT"},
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
                    "  dbmbpf record --region parse -o parse.data -- make check\n",
        .options = entries,
        .takes_command = true,
    };

    words->command = command_parse(&syntax, argv, error);
    return words->command != NULL;
}

static bool check_words(const struct words *words, GError **error)
{
    int scopes = !!words->pids + !!words->all_processes + !!words->cgroups + !!words->command[0];
    const char *problem = NULL;

    if (scopes == 0)
        problem = "give -p PID, -a, --cgroup PATH, or a command after --";
    else if (scopes > 1)
        problem = "give only one of -p PID, -a, --cgroup PATH and a command";
    else if (words->cgroups && words->cgroups[1])
        problem = "--cgroup takes one cgroup; give one that holds the others, or run one dbmbpf for each";
    else if (words->pids && words->pids[1])
        problem = "-p takes one process; run one dbmbpf for each";
    else if (words->all_code && words->regions)
        problem = "--all-code counts everything and --region only some regions; give one of them";
    else if (words->regions && g_strv_length(words->regions) > CONTROL_MAX_REGIONS)
        problem = "--region may be given at most " G_STRINGIFY(CONTROL_MAX_REGIONS) " times";
    else if (g_strcmp0(words->output, "") == 0 || g_strcmp0(words->output, "-") == 0)
        problem = "-o takes the name of a file; a recording cannot go to a stream";
    else if (g_strcmp0(words->ready_file, "") == 0)
        problem = "--ready-file takes the name of a file";
    return !problem || fail(error, DBMBPF_ERROR_USAGE, "%s", problem);
}

static bool read_scope(const struct words *words, struct record_options *options, GError **error)
{
    uint64_t pid = 0;

    if (words->pids && !number_parse_unsigned("-p", words->pids[0], 1, INT32_MAX, &pid, error))
        return false;
    options->pid = (pid_t)pid;
    options->cgroup = words->cgroups ? words->cgroups[0] : NULL;
    options->scope = words->pids            ? SCOPE_PID
                     : words->cgroups       ? SCOPE_CGROUP
                     : words->all_processes ? SCOPE_MACHINE
                                            : SCOPE_COMMAND;
    return true;
}

static bool read_budget(const char *text, double *budget, GError **error)
{
    char *end = NULL;
    double percent = text ? g_ascii_strtod(text, &end) : DEFAULT_OVERHEAD_PERCENT;

    if (text &&
        (*end || text[strspn(text, G_CSET_DIGITS ".")] || percent < LEAST_OVERHEAD_PERCENT || percent > 100))
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--overhead takes a percentage from %g to 100, such as 0.5, not '%s'",
                    LEAST_OVERHEAD_PERCENT, text);
    *budget = percent / 100;
    return true;
}

static bool read_mode(const struct words *words, struct record_options *options, GError **error)
{
    const char *mode = words->mode                              ? words->mode
                       : words->all_processes || words->cgroups ? "sampled"
                                                                : "exact";
    uint64_t every = 1;

    if (g_str_equal(mode, "sampled")) {
        options->mode = MODE_SAMPLED;
        return words->every ? fail(error, DBMBPF_ERROR_USAGE,
                                   "--every is not for sampled mode; give --mode exact, or use --overhead")
                            : read_budget(words->overhead, &options->budget, error);
    }
    if (!g_str_equal(mode, "exact"))
        return fail(error, DBMBPF_ERROR_USAGE, "--mode takes 'exact' or 'sampled', not '%s'", mode);
    if (words->overhead)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "--overhead is not for exact mode; give --mode sampled, or use --every");
    if (words->every && !number_parse_unsigned("--every", words->every, 1, MAX_EVERY, &every, error))
        return false;
    options->mode = every > 1 ? MODE_EVERY : MODE_EXACT;
    options->every = every > 1 ? (uint32_t)every : 0;
    return true;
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
    command_say("wrote %s (%s, %s); read it with: dbmbpf report%s%s", path, duration, counts,
                is_default ? "" : " ", is_default ? "" : word);
}

/* A shell only leaves a loop at Ctrl-C if the command died of it. */
static int pass_on_status(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    if (WTERMSIG(wait_status) == SIGINT) {
        sigset_t interrupt;

        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    }
    return EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}

static int conclude(const char *path, const struct record_result *result, const GError *error)
{
    int status = error ? command_fail(error) : EXIT_SUCCESS;

    if (!error)
        say_what_was_written(path, result);
    else if (result->written)
        command_say("%s holds what was recorded until then", path);
    if (result->start_status)
        return result->start_status;
    return result->wait_status ? pass_on_status(result->wait_status) : status;
}

int command_record(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(Words) words = {0};
    struct record_options options = {0};
    struct record_result result = {0};

    if (!parse_words(&words, argv, &error) || !check_words(&words, &error) ||
        !read_scope(&words, &options, &error) || !read_mode(&words, &options, &error) ||
        !read_interval(&words, &options, &error) || !read_cti(&words, &options, &error) ||
        !read_events(&words, &options, &error) ||
        (words.duration && !number_parse_seconds("-d", words.duration, &options.duration_ns, &error)))
        return command_fail(error);
    options.output = words.output ? words.output : RECORDING_DEFAULT_PATH;
    options.ready_file = words.ready_file;
    options.all_code = words.all_code;
    options.regions = words.regions;
    if (options.scope != SCOPE_COMMAND) {
        options.show_progress = show_status_line;
        record_running(&options, &result, &error);
        status_line_erase();
    } else {
        /* The terminal is the command's, so there is no status line. */
        options.show_early_failure = show_early_failure;
        record_command(&options, words.command, &result, &error);
    }
    if (!error)
        command_add_views(options.output);
    return conclude(options.output, &result, error);
}
