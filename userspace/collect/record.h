/*
 * Collection: records a running process or a command into a recording.
 *
 * The caller's thread answers the targets, keeps time and takes signals. It does nothing slow: the store
 * and the follower each have a thread for that.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct record_progress {
    uint64_t elapsed_ns;
    uint32_t processes;
    uint32_t threads;
    uint64_t entries;
};

struct record_options {
    const char *output;
    const char *ready_file; /* or NULL */
    uint64_t duration_ns;   /* 0 for no limit */
    bool all_code;
    char **regions; /* NULL, or up to CONTROL_MAX_REGIONS names */
    /* If not NULL, called several times a second. */
    void (*show_progress)(const struct record_progress *progress);
    /* If not NULL, called when recording has failed but the command is still to be waited for. */
    void (*show_early_failure)(const GError *error);
};

/* Filled in after a failure too. */
struct record_result {
    struct record_progress totals;
    bool written;
    bool counted;     /* some thread was armed */
    bool has_losses;  /* the counts are incomplete */
    bool cut_short;   /* the main thread ended, and took the probes along */
    int start_status; /* 126 or 127 if the command could not be run */
    int wait_status;  /* the command's, if it ran */
};

/* Both leave the signals that end a recording blocked. */
bool record_process(const struct record_options *options, pid_t pid, struct record_result *result,
                    GError **error);
bool record_command(const struct record_options *options, char **command, struct record_result *result,
                    GError **error);
