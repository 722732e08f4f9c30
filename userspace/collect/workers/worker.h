/*
 * The collector is often root, and serves many processes. Whatever reads a file that one of them supplies may
 * crash, loop, fill the memory or be taken over. So such work is a job: a function that runs in a process of
 * its own, with no privileges, under limits, and with only the descriptors that it is given. It hands back
 * bytes, which the caller must not trust.
 *
 * Any thread may run jobs, and several may at once.
 */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdint.h>

#define WORKER_FILES 3

struct worker_limits {
    unsigned cpu_seconds;
    unsigned seconds;        /* by the clock on the wall */
    unsigned silent_seconds; /* between calls of worker_progress(); 0 for no such limit */
    uint64_t memory;
    uint64_t output;
};

struct worker_job;
typedef bool worker_function(const struct worker_job *job, GByteArray *output, GError **error);

/* It is copied to the worker, so it holds no pointer to data. */
struct worker_job {
    worker_function *run;
    int files[WORKER_FILES];
    unsigned file_count; /* in the worker, the rest are -1 */
    uint64_t number;
    char text[PATH_MAX];
    struct worker_limits limits;
    /* For a job that parses nothing, but opens a file and so may wait for good. It is not confined. */
    bool keeps_privileges;
    bool repeats; /* set by worker_new() */
};

/* Call once, before any thread is made and before anything is opened or mapped that a worker must not have.
 */
void workers_start(void);

/*
 * The job's output, or else its error. That is DBMBPF_ERROR_LIMIT if the worker passed a limit, and
 * DBMBPF_ERROR_SYSTEM if it crashed, could not start, or was stopped because `stop` became readable. `stop`
 * may be -1. If `file` is not NULL it gets what the job gave to worker_give_file(), or -1.
 */
GBytes *worker_run(const struct worker_job *job, int stop, int *file, GError **error);

/*
 * What this thread's jobs have cost so far, for budgets. It is their processor time, which a busy machine
 * does not stretch. A job that gave no answer, or that keeps its privileges to wait for a server, counts by
 * the clock on the wall.
 */
uint64_t worker_time_used(void);

/*
 * A worker that runs its job each time that it is asked, and keeps its static variables in between. It has no
 * limit of processor time, but each run has `seconds`. The job's files must stay open until the first run.
 */
struct worker *worker_new(const struct worker_job *job);
void worker_free(struct worker *worker);
/* As worker_run(). */
GBytes *worker_ask(struct worker *worker, unsigned seconds, int stop, GError **error);
/* False once a run has ended in anything but the job's own output or error. Then it can only be freed. */
bool worker_is_ready(const struct worker *worker);

/* For a few small reads, while other processes wait for their answers. */
struct worker_limits worker_limits_quick(void);
/* For reading all of these files, of which any may be -1. They grow with the files, but not with their holes.
 */
struct worker_limits worker_limits_for(int fd, int other_fd);

/* For a job whose library goes on after an allocation has failed. Returns false. */
bool worker_fail_for_memory(const struct worker_limits *limits, GError **error);

/* These are for a job that keeps its privileges. The last gives them up after all. */
void worker_progress(void);
void worker_give_file(int fd);
bool worker_confine(const struct worker_limits *limits, GError **error);
