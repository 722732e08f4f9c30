/* The options that `record` and `top` share: what to count, and how. */
#pragma once

#include "collect/record.h"

#define DEFAULT_OVERHEAD_PERCENT 1

/* The options as typed. */
struct counting_options {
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
#define RECORD_SCOPE_OPTIONS(typed) \
    {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &(typed)->pids, \
     "Attach to a running process and its descendants (needs root)", "PID"}, \
    {"all", 'a', 0, G_OPTION_ARG_NONE, &(typed)->all_processes, \
     "Attach to every process built with dbmbpf-cc (needs root)", NULL}, \
    {"cgroup", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(typed)->cgroups, \
     "Likewise, in this cgroup and those below it", "PATH"}

#define RECORD_COUNTING_OPTIONS(typed) \
    {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &(typed)->duration, "Stop counting after this long", "SECONDS"}, \
    {"all-code", 0, 0, G_OPTION_ARG_NONE, &(typed)->all_code, "Also count the code outside regions", NULL}, \
    {"region", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(typed)->regions, \
     "Count only this region and those inside it; may be repeated", "NAME"}, \
    {"mode", 0, 0, G_OPTION_ARG_FILENAME, &(typed)->mode, \
     "'exact', or 'sampled', which is the default for -a and --cgroup", "MODE"}, \
    {"every", 0, 0, G_OPTION_ARG_FILENAME, &(typed)->every, \
     "In exact mode, count a random one in N executions of each region", "N"}, \
    {"overhead", 0, 0, G_OPTION_ARG_FILENAME, &(typed)->overhead, \
     "In sampled mode, slow the processes by at most this much (default " G_STRINGIFY(DEFAULT_OVERHEAD_PERCENT) ")", \
     "PERCENT"}
/* clang-format on */

void counting_options_clear(struct counting_options *typed);

/* How many of -p, -a and --cgroup were given. With none, the scope is a command. */
unsigned counting_options_count_scopes(const struct counting_options *typed);
/* Checks the options and fills in the collector's, which then point into `typed`. */
bool counting_options_read(const struct counting_options *typed, struct record_options *options,
                           GError **error);
