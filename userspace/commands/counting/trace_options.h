/* The options of `record --trace`, and its messages at the end of the recording. */
#pragma once

#include "collect/record.h"

/* The options as typed. */
struct trace_options {
    gboolean trace;
    char *window;
    char *simpoints;
    char *description; /* --trace-window or --simpoints with its value, for the recording */
};

/* clang-format off */
#define TRACE_OPTIONS(typed) \
    {"trace", 0, 0, G_OPTION_ARG_NONE, &(typed)->trace, \
     "Also keep the addresses that a --dbmbpf=trace build loads and stores", NULL}, \
    {"trace-window", 0, 0, G_OPTION_ARG_FILENAME, &(typed)->window, \
     "Trace for so many instructions and then not for so many, over and over, as in 1M:99M", "ON:OFF"}, \
    {"simpoints", 0, 0, G_OPTION_ARG_FILENAME, &(typed)->simpoints, \
     "Trace only the intervals that this .simpoints file names; give their --interval too", "FILE"}
/* clang-format on */

void trace_options_clear(struct trace_options *typed);
/*
 * Call this after all other options have been read, since it checks them too. `options` then points into
 * `typed`.
 */
bool trace_options_read(struct trace_options *typed, struct record_options *options, GError **error);

void say_what_was_traced(const struct record_options *options, const struct record_result *result);
