#include "commands/commands.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", command_record, "Count what a running process or a command executes"},
    {"report", command_report, "Show a recording by region, thread, process, function, block, line or op"},
    {"cti", command_cti, "Show branches, calls and returns by kind, and where the indirect ones went"},
    {"bbv", command_bbv, "Write a recording's basic block vectors, in SimPoint's format"},
    {"simpoint", command_simpoint, "Find a run's phases, and the intervals to simulate"},
    {"inspect", command_inspect, "Show the regions, functions and blocks of a program"},
    {"doctor", command_doctor, "Say what this machine supports, and how to get the rest"},
};

static void print_help(FILE *out)
{
    fputs("Usage: dbmbpf COMMAND [OPTION...]\n\n"
          "Exact memory traffic and instruction mix, per region of a live process.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help  Show this help; after a command, show that command's\n"
          "  --version   Show the version\n\n"
          "Example:\n"
          "  dbmbpf-cc -O2 -g service.c -o service\n"
          "  ./service &\n"
          "  sudo dbmbpf record -p $! -d 5\n"
          "  dbmbpf report\n",
          out);
}

static int run_builtin(const char *word)
{
    g_autoptr(GError) error = NULL;

    if (g_str_equal(word, "--help") || g_str_equal(word, "-h") || g_str_equal(word, "help"))
        print_help(stdout);
    else if (g_str_equal(word, "--version"))
        puts("dbmbpf " DBMBPF_VERSION);
    else
        fail(&error, DBMBPF_ERROR_USAGE, "'%s' is not a command", word);
    if (fflush(stdout) != 0)
        fail_errno(&error, errno, "cannot write to standard output");
    return error ? command_fail(error) : EXIT_SUCCESS;
}

/* GLib would turn the ellipsis in its help into a question mark, in the C locale. */
static void print_unconverted(const char *text)
{
    fputs(text, stdout);
}

int main(int argc, char **argv)
{
    /* Only the character set: numbers in CSV and JSON must not follow the locale. */
    setlocale(LC_CTYPE, "");
    g_set_print_handler(print_unconverted);
    g_set_prgname("dbmbpf");
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    }
    return run_builtin(argv[1]);
}
