/* Takes from the calling process, which has one thread, all that reading an open file does not need. */
#pragma once

#include "collect/workers/worker.h"

/* Sets the limits of memory and processor time, and gives up root and every capability. */
bool confine_privileges(const struct worker_limits *limits, GError **error);
/* From then on it cannot open a file or a socket, start a process or a thread, or send a signal. */
bool confine_calls(GError **error);
