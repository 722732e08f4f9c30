/* What a recording is asked to be, and what came of it. */
#pragma once

#include "collect/options/event_names.h"
#include "layout/control.h"
#include "recording/traces.h"

#include <stdint.h>
#include <sys/types.h>

#define RECORD_DEFAULT_INTERVAL 100000000

struct record_progress {
    uint64_t elapsed_ns;
    uint32_t processes;
    uint32_t threads;
    uint64_t entries;
};

/* When a thread traces: see control_request. All zeros for always. */
struct trace_filter {
    const char *description; /* for recording_info */
    uint64_t window_on;
    uint64_t window_off;
    uint32_t point_count;
    uint32_t points[CONTROL_MAX_POINTS];
};

/* What came of --trace. */
struct trace_outcome {
    uint64_t stored_bytes;
    bool has_gaps;
    bool has_untraceable; /* functions that count, but have no third body */
};

struct record_options {
    enum recording_scope scope;
    pid_t pid;          /* SCOPE_PID */
    const char *cgroup; /* SCOPE_CGROUP */
    enum recording_mode mode;
    uint32_t every; /* MODE_EVERY */
    double budget;  /* MODE_SAMPLED; a fraction */
    const struct event *events[RECORDING_MAX_EVENTS];
    unsigned event_count;
    const char *output;
    int *finished_file;     /* if not NULL, it gets a descriptor of the last file, for the caller to close */
    const char *ready_file; /* or NULL */
    uint64_t duration_ns;   /* 0 for no limit */
    uint64_t rotation_ns;   /* how long each file lasts; 0 for one file */
    uint64_t max_size;      /* of all files; 0 for no cap */
    uint64_t interval;      /* instructions; 0 unless --interval was given */
    bool keeps_targets;     /* --cti */
    bool traces;
    struct trace_filter trace_filter;
    /* If not NULL, it takes the traces, on a thread of the collector's, and `output` gets all but the chunks.
     * Afterwards traces_set() on that recording tells what the sets were. */
    const struct trace_sink *sink;
    bool all_code;
    char **regions; /* NULL, or up to CONTROL_MAX_REGIONS names */
    /* If not NULL, called several times a second. */
    void (*show_progress)(const struct record_progress *progress);
    /* If not NULL, called when recording has failed but the command is still to be waited for. */
    void (*show_early_failure)(const GError *error);
    /* If not NULL, called when the command has ended but its descendants are still being recorded. */
    void (*show_following)(void);
};

/* Filled in after a failure too. */
struct record_result {
    struct record_progress totals;
    bool written;
    unsigned rotations;
    bool is_full;      /* it ended at the size cap */
    bool counted;      /* some thread was armed */
    bool has_losses;   /* the counts are incomplete */
    bool was_outlived; /* it ended with the command, whose descendants ran on */
    struct trace_outcome traces;
    int start_status; /* 126 or 127 if the command could not be run */
    int wait_status;  /* the command's, if it ran */
};
