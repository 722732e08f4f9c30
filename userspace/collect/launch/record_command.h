/* Records a command that the collector starts: `record -- COMMAND`. */
#pragma once

#include "collect/options/record_options.h"

/* Returns once the command has ended, after a failure too. It leaves the signals that end a recording
 * blocked. */
bool record_command(const struct record_options *options, char **command, struct record_result *result,
                    GError **error);
