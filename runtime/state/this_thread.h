/*
 * Finds the calling thread's state.
 *
 * An annotated executable has it in a thread-local variable, which its libraries use too. A library has no
 * thread-local storage of its own: the fast kind can make dlopen() fail, and the other kind allocates memory.
 * In a plain executable the state therefore lies in a pool, and the thread word
 * (control_process.thread_word_offset) points to it.
 */
#pragma once

#include "state/thread.h"
#include "system/linkage.h"

extern __thread struct runtime_thread executable_thread RUNTIME_PRIVATE(executable_thread)
    __attribute__((tls_model("local-exec")));

#ifdef RUNTIME_IN_EXECUTABLE
static inline struct runtime_thread *this_thread(void)
{
    return &executable_thread;
}
#else
/* NULL if the thread has no state yet, or got none: see lifecycle/thread_state.h. this_process() must
 * exist. */
struct runtime_thread *this_thread(void) RUNTIME_PRIVATE(this_thread);
#endif
