/* The description of a job, which the collector sends and a worker runs. See worker.h. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdint.h>

#define WORKER_FILES 4

struct worker_limits {
    unsigned cpu_seconds;
    unsigned seconds;        /* of wall time */
    unsigned silent_seconds; /* between calls of worker_progress(); 0 for no such limit */
    uint64_t memory;         /* bytes of address space */
    uint64_t output;         /* bytes */
};

struct worker_job;
typedef bool worker_function(const struct worker_job *job, GByteArray *output, GError **error);

/* A worker is a fork of this program, so `run` is valid there. A pointer to data would not be. */
struct worker_job {
    worker_function *run;
    int files[WORKER_FILES];
    unsigned file_count; /* in the worker, the other `files` are -1 */
    /* Arguments whose meaning is up to `run`: */
    uint64_t number;
    char text[PATH_MAX];
    struct worker_limits limits;
    /*
     * The worker is not confined. This is for a job that parses nothing, and is in a worker only because
     * opening its file may block forever.
     */
    bool keeps_privileges;
    bool repeats; /* set by worker_new() */
};
