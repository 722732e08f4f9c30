/* Parses a command's arguments. Its help, man page and shell completion all come from one command_syntax. */
#pragma once

#include "base/error.h"

struct command_syntax {
    const char *arguments; /* what follows the options in the usage line */
    const char *summary;
    const char *examples; /* the last part of the help */
    /* Declare those that take text as G_OPTION_ARG_FILENAME, which keeps the bytes as typed in any locale. */
    const GOptionEntry *options;
    bool takes_command; /* options end at the first other argument, since the rest is a command line */
};

/*
 * Parses the options in `argv`, whose first word is the command's name, and answers --help by exiting.
 * Returns the other arguments, without a leading "--", for g_strfreev(). Returns NULL after an error.
 */
GStrv command_parse(const struct command_syntax *syntax, char **argv, GError **error);

/* The same for a command whose only argument is an optional recording. Returns its path, for g_free(). */
char *command_parse_recording(const struct command_syntax *syntax, char **argv, GError **error);
