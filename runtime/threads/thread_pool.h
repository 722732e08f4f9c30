/*
 * Where threads keep their state when the executable is not annotated, and so has no thread-local storage for
 * it.
 *
 * A pool is a hash table whose key is the thread pointer. No entry is ever freed, but glibc gives a new
 * thread the stack, and so the pointer, of one that has ended, and the new thread then reuses that entry.
 *
 * There is a series of pools, each four times the last, and each is mapped when a thread finds no room in
 * those before. A thread with a new pointer has just had a stack mapped, so a sandbox allows that call.
 */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* Returns a zeroed state for the calling thread, or NULL if there is no room. */
struct runtime_thread *thread_pool_claim(struct runtime_process *process) RUNTIME_PRIVATE(thread_pool_claim);
/* Maps room for so many threads ahead of time. It does nothing with an annotated executable. */
void thread_pool_reserve(struct runtime_process *process, uint32_t threads)
    RUNTIME_PRIVATE(thread_pool_reserve);
