/* The options that the command line gives the collector, and the result that it gets back. */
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

/* In which parts of its run a thread traces; control_request explains the fields. All zeros means always. */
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
    bool has_untraceable; /* some functions are counted, but have no third body to trace them */
};

struct record_options {
    enum recording_scope scope;
    pid_t pid;          /* for SCOPE_PID */
    const char *cgroup; /* for SCOPE_CGROUP */
    enum recording_mode mode;
    uint32_t every; /* for MODE_EVERY */
    double budget;  /* for MODE_SAMPLED: the overhead allowed, as a fraction */
    const struct event *events[RECORDING_MAX_EVENTS];
    unsigned event_count;
    const char *output;     /* the recording's path */
    int *finished_file;     /* if not NULL, it gets a descriptor of the last file, for the caller to close */
    const char *ready_file; /* or NULL */
    uint64_t duration_ns;   /* 0 for no limit */
    uint64_t rotation_ns;   /* how long each file lasts; 0 for one file */
    uint64_t max_size;      /* of all files; 0 for no limit */
    uint64_t interval;      /* instructions; 0 unless --interval was given */
    bool keeps_targets;     /* --cti */
    bool traces;            /* --trace */
    struct trace_filter trace_filter;
    /*
     * If not NULL, the chunks of traces go to this sink, on a thread of the collector's, and not into the
     * recording. The recording still gets all else, so traces_set() can tell afterwards what the sets were.
     */
    const struct trace_sink *sink;
    bool translates; /* --modules all */
    bool all_code;   /* count outside regions too, even in a program that has markers */
    char **regions;  /* NULL, or up to CONTROL_MAX_REGIONS names */
    /* If not NULL, called several times a second. */
    void (*show_progress)(const struct record_progress *progress);
    /* If not NULL, called when recording has failed but the command is still to be waited for. */
    void (*show_early_failure)(const GError *error);
    /* If not NULL, called when the command has ended but its descendants are still being recorded. */
    void (*show_following)(void);
};

/* The collector fills this in even if it fails. */
struct record_result {
    struct record_progress totals;
    bool written; /* the output file holds the recording */
    unsigned rotations;
    bool is_full;      /* the recording ended at --max-size */
    bool counted;      /* some thread was armed */
    bool has_losses;   /* the counts are incomplete */
    bool was_outlived; /* the recording ended with the command, whose descendants ran on */
    struct trace_outcome traces;
    int start_status; /* 126 or 127 if the command could not be run */
    int wait_status;  /* the command's, if it ran */
};
