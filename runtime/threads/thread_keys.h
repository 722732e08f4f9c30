/*
 * Thread-local words for libraries in a plain executable, which have no thread-local storage
 * (state/this_thread.h).
 *
 * They are the values of thread-specific keys. glibc keeps those of the first keys at a fixed distance from
 * the thread pointer, so gates can read them as fast as thread-local variables. It also clears them when a
 * thread ends.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* For a constructor. Sets the process's four offsets of thread-local words, or none and returns false. */
bool thread_keys_take(struct runtime_process *process) RUNTIME_PRIVATE(thread_keys_take);
/* Sets the calling thread's thread word. */
void thread_keys_set_word(const struct runtime_process *process, uintptr_t value)
    RUNTIME_PRIVATE(thread_keys_set_word);
