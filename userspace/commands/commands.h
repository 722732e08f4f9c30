#pragma once

#include "base/error.h"

#define EXIT_USAGE 2

/* argv[0] is the command's name. The result is the exit status. Writes to a closed pipe fail with EPIPE. */
int command_record(int argc, char **argv);
int command_top(int argc, char **argv);
int command_report(int argc, char **argv);
int command_cti(int argc, char **argv);
int command_bbv(int argc, char **argv);
int command_simpoint(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_cachesim(int argc, char **argv);
int command_views(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_merge(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_doctor(int argc, char **argv);

struct command_syntax {
    const char *arguments; /* what follows the options in the usage line */
    const char *summary;
    const char *examples; /* ends the help */
    const GOptionEntry *options;
    bool takes_command; /* options end at the first other argument, since the rest is a command line */
};

/*
 * Parses the options, and answers --help by exiting. Returns the other arguments, without a leading "--",
 * for g_strfreev(), or NULL. Declare options that take text as G_OPTION_ARG_FILENAME, which keeps the
 * bytes as typed whatever the locale.
 */
GStrv command_parse(const struct command_syntax *syntax, char **argv, GError **error);

/* Prints the error and returns the exit status for it: EXIT_USAGE or EXIT_FAILURE. */
int command_fail(const GError *error);

struct record_result;

/* The exit status of a recorded command, or `status` if that succeeded. */
int command_pass_on_status(const struct record_result *result, int status);

/* For a command that prints by itself. A reader that has closed its pipe is no failure. */
bool command_flush(GError **error);

/* Prints "dbmbpf: " and a line to standard error. Names in it cannot drive the terminal. */
void command_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* From now on, a signal that would end the command only stops the views. Returns `signals` for the next. */
int command_prepare_views(void);
/*
 * Gives a recording that was just finished its SQL views, if it is small. `file` is open for reading and
 * writing, or -1. SIGXFSZ must be blocked or ignored. A failure is only mentioned.
 */
void command_add_views(int signals, int file, const char *name);
