/* Starts and stops one thread's part in a recording. */
#pragma once

#include "state/thread.h"
#include "system/linkage.h"

/* Makes the thread follow the request with this session, or with 0 none. It arms the process if need be.
 * Returns whether the thread can count: it then has a record and a root set, and the caller finds its
 * context. */
bool thread_follow(struct runtime_thread *thread, uint32_t session) RUNTIME_PRIVATE(thread_follow);
