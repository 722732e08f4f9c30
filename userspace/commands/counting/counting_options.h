/* The options that `record` and `top` share: what to count, and how. */
#pragma once

#include "collect/record.h"

#define DEFAULT_OVERHEAD_PERCENT 1

/* As typed. */
struct record_words {
    GStrv pids;
    gboolean all_processes;
    GStrv cgroups;
    char *duration;
    gboolean all_code;
    GStrv regions;
    char *mode;
    char *every;
    char *overhead;
};

/* clang-format off */
#define RECORD_SCOPE_OPTIONS(words) \
    {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &(words)->pids, \
     "Attach to a running process and its descendants (needs root)", "PID"}, \
    {"all", 'a', 0, G_OPTION_ARG_NONE, &(words)->all_processes, \
     "Attach to every process built with dbmbpf-cc (needs root)", NULL}, \
    {"cgroup", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(words)->cgroups, \
     "Likewise, in this cgroup and those below it", "PATH"}

#define RECORD_COUNTING_OPTIONS(words) \
    {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &(words)->duration, "Stop counting after this long", "SECONDS"}, \
    {"all-code", 0, 0, G_OPTION_ARG_NONE, &(words)->all_code, "Also count the code outside regions", NULL}, \
    {"region", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(words)->regions, \
     "Count only this region and those inside it; may be repeated", "NAME"}, \
    {"mode", 0, 0, G_OPTION_ARG_FILENAME, &(words)->mode, \
     "'exact', or 'sampled', which is the default for -a and --cgroup", "MODE"}, \
    {"every", 0, 0, G_OPTION_ARG_FILENAME, &(words)->every, \
     "In exact mode, count a random one in N executions of each region", "N"}, \
    {"overhead", 0, 0, G_OPTION_ARG_FILENAME, &(words)->overhead, \
     "In sampled mode, slow the processes by at most this much (default " G_STRINGIFY(DEFAULT_OVERHEAD_PERCENT) ")", \
     "PERCENT"}
/* clang-format on */

void record_words_clear(struct record_words *words);

/* How many of -p, -a and --cgroup were given. With none, the scope is a command. */
unsigned record_words_count_scopes(const struct record_words *words);
/* The options point into the words. */
bool record_words_read(const struct record_words *words, struct record_options *options, GError **error);
