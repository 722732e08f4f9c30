/* How commands speak to the user on standard error, and the exit status that goes with an error. */
#pragma once

#include "base/error.h"

#define EXIT_USAGE 2
#define MESSAGE_PREFIX "dbmbpf: "

/* Prints the prefix and a line. Control characters are escaped, so a name cannot drive the terminal. */
void command_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints the error and returns the exit status for it: EXIT_USAGE or EXIT_FAILURE. */
int command_fail(const GError *error);

/* Flushes standard output, for a command that prints by itself. A pipe that was closed is no failure. */
bool command_flush(GError **error);
