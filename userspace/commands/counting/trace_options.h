/* The options of `record --trace`, and what it says at the end. */
#pragma once

#include "collect/record.h"

/* As typed. */
struct trace_words {
    gboolean trace;
    char *window;
    char *simpoints;
    char *description; /* of those two */
};

/* clang-format off */
#define TRACE_OPTIONS(words) \
    {"trace", 0, 0, G_OPTION_ARG_NONE, &(words)->trace, \
     "Also keep the addresses that a --dbmbpf=trace build loads and stores", NULL}, \
    {"trace-window", 0, 0, G_OPTION_ARG_FILENAME, &(words)->window, \
     "Trace for so many instructions and then not for so many, over and over, as in 1M:99M", "ON:OFF"}, \
    {"simpoints", 0, 0, G_OPTION_ARG_FILENAME, &(words)->simpoints, \
     "Trace only the intervals that this .simpoints file names; give their --interval too", "FILE"}
/* clang-format on */

void trace_words_clear(struct trace_words *words);
/* Call it once all other options are read. The options then point into the words. */
bool trace_words_read(struct trace_words *words, struct record_options *options, GError **error);

void say_what_was_traced(const struct record_options *options, const struct record_result *result);
