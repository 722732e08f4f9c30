/* The `dbmbpf` program: finds the command that its first argument names, and runs it. */
#include "base/logging.h"
#include "base/suggestion.h"
#include "collect/workers/worker.h"
#include "commands/bbv.h"
#include "commands/cachesim.h"
#include "commands/cli/messages.h"
#include "commands/cti.h"
#include "commands/diff.h"
#include "commands/doctor.h"
#include "commands/inspect.h"
#include "commands/merge.h"
#include "commands/record.h"
#include "commands/report.h"
#include "commands/simpoint.h"
#include "commands/top.h"
#include "commands/trace.h"
#include "commands/views.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct command {
    const char *name;
    int (*run)(char **argv); /* argv[0] is the command's name; returns the exit status */
    const char *summary;
} commands[] = {
    {"record", command_record, "Count what a running process or a command executes"},
    {"top", command_top, "Show regions by bytes and instructions per second, live"},
    {"report", command_report, "Show a recording by region, thread, module, function, line, op and more"},
    {"cti", command_cti, "Show branches, calls and returns by kind, and where the indirect ones went"},
    {"bbv", command_bbv, "Write a recording's basic block vectors, in SimPoint's format"},
    {"simpoint", command_simpoint, "Find a run's phases, and the intervals to simulate"},
    {"trace", command_trace, "Expand a recorded trace to its fetches, loads and stores"},
    {"cachesim", command_cachesim,
     "Simulate caches on a trace or a command: misses, DRAM bytes, working sets"},
    {"views", command_views, "Store SQL views of the counts in a recording that lacks them"},
    {"diff", command_diff, "Compare two recordings, and fail if one has grown too much"},
    {"merge", command_merge, "Combine the recordings of several hosts or ranks"},
    {"inspect", command_inspect, "Show the regions, functions and blocks of a program"},
    {"doctor", command_doctor, "Say what this machine supports, and how to get the rest"},
};

/* These need the workers' server, which must be forked before there are threads or any recorded data. */
static const char *const use_workers[] = {"record", "top", "merge", "views", NULL};

static void print_help(FILE *out)
{
    fputs("Usage: dbmbpf COMMAND [OPTION...]\n\n"
          "Exact memory traffic and instruction mix, of any command or per region of a live process.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-8s  %s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help  Show this help; 'dbmbpf help COMMAND' shows that of a command\n"
          "  --version   Show the version\n\n"
          "Examples:\n"
          "  dbmbpf record -- gzip -k notes.txt\n"
          "  dbmbpf report --by function\n"
          "  dbmbpf-cc -O2 -g service.c -o service\n"
          "  ./service &\n"
          "  sudo dbmbpf record -p $! -d 5\n"
          "  dbmbpf report\n",
          out);
}

static const struct command *find_command(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(commands) + 4] = {"help", "--help", "--version"};

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name))
            return &commands[i];
        names[3 + i] = commands[i].name;
    }

    const char *meant = suggestion_for(name, names);
    if (meant)
        fail(error, DBMBPF_ERROR_USAGE, "'%s' is not a command; did you mean '%s'?", name, meant);
    else
        fail(error, DBMBPF_ERROR_USAGE, "'%s' is not a command", name);
    return NULL;
}

static int run_command(char **argv)
{
    g_autoptr(GError) error = NULL;
    const struct command *command = find_command(argv[0], &error);

    if (!command)
        return command_fail(error);
    g_debug("version " DBMBPF_VERSION " runs '%s' as user %u", command->name, geteuid());
    if (g_strv_contains(use_workers, command->name))
        workers_start();
    return command->run(argv);
}

static bool asks_for_help(const char *word)
{
    return g_strv_contains((const char *const[]){"help", "--help", "-h", NULL}, word);
}

static int run(char **argv)
{
    g_autoptr(GError) error = NULL;

    if (asks_for_help(argv[0]) && argv[1] && !asks_for_help(argv[1]))
        return run_command((char *[]){argv[1], "--help", NULL});
    if (asks_for_help(argv[0]))
        print_help(stdout);
    else if (g_str_equal(argv[0], "--version"))
        puts("dbmbpf " DBMBPF_VERSION);
    else
        return run_command(argv);
    return command_flush(&error) ? EXIT_SUCCESS : command_fail(error);
}

static void do_nothing(int number G_GNUC_UNUSED) {}

/*
 * Makes a write to a closed pipe fail with EPIPE. It installs a handler because a launched command would
 * inherit SIG_IGN.
 */
static void survive_closed_pipes(void)
{
    if (signal(SIGPIPE, do_nothing) == SIG_IGN)
        signal(SIGPIPE, SIG_IGN);
}

/* Prints GLib's help as it is. In the C locale, GLib itself would turn an ellipsis into a question mark. */
static void print_unconverted(const char *text)
{
    g_autoptr(GError) error = NULL;

    fputs(text, stdout);
    if (!command_flush(&error))
        exit(command_fail(error));
}

int main(int argc, char **argv)
{
    /* Only the character set: numbers in CSV and JSON must not follow the locale. */
    setlocale(LC_CTYPE, "");
    g_set_print_handler(print_unconverted);
    logging_start();
    g_set_prgname("dbmbpf");
    survive_closed_pipes();
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    return run(argv + 1);
}
