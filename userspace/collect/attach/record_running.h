/* Records processes that are already running: `record -p`, `-a` and `--cgroup`. */
#pragma once

#include "collect/options/record_options.h"

/* It leaves the signals that end a recording blocked. */
bool record_running(const struct record_options *options, struct record_result *result, GError **error);
