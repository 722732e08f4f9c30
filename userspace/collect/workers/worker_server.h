/*
 * The server that forks the workers, and what a job can call inside its worker.
 *
 * Workers are not forked from the collector. Another of its threads might hold a lock that the child then
 * needs, and the child would inherit the BPF maps and the data of every recorded process. So a server is
 * forked while the collector has none of those, and it forks the workers. It reads nothing but the
 * collector's requests.
 */
#pragma once

#include "collect/workers/worker_job.h"

/* Forks a worker for each job that arrives on the socket, until the collector closes its end. */
_Noreturn void worker_server_run(int requests);

/* ---- For a job that `keeps_privileges` ---- */

/* Tells the collector that the job is not stuck: see `silent_seconds`. */
void worker_progress(void);
/* Sends a descriptor, which worker_run() gives to its caller. */
void worker_give_file(int fd);
/* Confines the worker after all, as any other is confined before its job starts. */
bool worker_confine(const struct worker_limits *limits, GError **error);
