/*
 * Confines a worker: takes from the calling process all that it does not need to read an open file. The
 * process must have only one thread.
 */
#pragma once

#include "collect/workers/worker_job.h"

/* Sets the limits of memory and processor time, and gives up root and every capability. */
bool confine_privileges(const struct worker_limits *limits, GError **error);
/*
 * Installs a seccomp filter. After that the process cannot open a file or a socket, start a process or a
 * thread, or send a signal.
 */
bool confine_calls(GError **error);
/* Only drops capabilities, for good. It is safe between fork and exec. */
bool confine_capabilities(void);
