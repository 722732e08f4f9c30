/*
 * Runs code that handles untrusted files in separate processes.
 *
 * The collector is often root, and serves many processes. Code that reads a file from one of them may crash,
 * loop, fill the memory or be taken over. So such work is a *job*: a function that runs in a *worker*, a
 * process with no privileges, with limits on time and memory, and with only the descriptors that it is given.
 * The job hands back bytes, which the caller must not trust either.
 *
 * This is the collector's side. It never waits longer than the job's limits, whatever the worker does. Any
 * thread may run jobs, and several may at once. worker_server.h has the other side.
 */
#pragma once

#include "collect/workers/worker_job.h"

/*
 * Forks the server. Call this once, before any thread is made, and before anything is opened or mapped that a
 * worker must not have.
 */
void workers_start(void);

/*
 * Runs the job in a new worker, and returns its output or its error. The error is DBMBPF_ERROR_LIMIT if the
 * worker passed a limit. It is DBMBPF_ERROR_SYSTEM if the worker crashed, could not start, or was stopped
 * because the descriptor `stop` became readable. `stop` may be -1. If `file` is not NULL, it gets what the
 * job gave to worker_give_file(), or -1.
 */
GBytes *worker_run(const struct worker_job *job, int stop, int *file, GError **error);

/*
 * The nanoseconds that this thread's jobs have cost so far, for budgets. That is usually their processor
 * time, which other load on the machine does not add to. Wall time is used for a job that gave no answer, and
 * for one that keeps its privileges, since that mostly waits for a file server.
 */
uint64_t worker_time_used(void);

/*
 * A lasting worker, which runs its job each time that it is asked and keeps its static variables in between.
 * It has no limit of processor time. It starts at the first worker_ask(), so the job's files must stay open
 * until then.
 */
struct worker *worker_new(const struct worker_job *job);
void worker_free(struct worker *worker);
/* As worker_run(), with a limit of `seconds` for this run. */
GBytes *worker_ask(struct worker *worker, unsigned seconds, int stop, GError **error);
/* False once a run has ended in anything but the job's own output or error. Then only free the worker. */
bool worker_is_ready(const struct worker *worker);

/* Limits for a few small reads, which other processes may be waiting for. */
struct worker_limits worker_limits_quick(void);
/*
 * Limits for reading two files in full; either may be -1. They grow with the files' data, but not with their
 * holes.
 */
struct worker_limits worker_limits_for(int fd, int other_fd);

/*
 * Sets the error of a worker that ran out of memory, and returns false. A job calls it if one of its
 * libraries has ignored a failed allocation.
 */
bool worker_fail_for_memory(const struct worker_limits *limits, GError **error);
