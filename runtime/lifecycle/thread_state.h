/* Gives a thread its state when it first needs it. Only libraries in a plain executable have to: see
 * state/this_thread.h. */
#pragma once

#include "state/this_thread.h"
#include "state/thread.h"
#include "system/linkage.h"

#ifdef RUNTIME_IN_EXECUTABLE
static inline struct runtime_thread *thread_state_find_or_create(void)
{
    return this_thread();
}
#else
/* NULL if the thread needs no state yet, or if there is no room. */
struct runtime_thread *thread_state_find_or_create(void) RUNTIME_PRIVATE(thread_state_find_or_create);
#endif
