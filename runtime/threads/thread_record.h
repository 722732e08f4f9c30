/*
 * A thread's record in the arena (struct arena_thread), through which the collector and other threads see it.
 *
 * The runtime does not hear when a thread ends. So that a program with many short threads does not fill the
 * arena, a new thread may reuse the record of one that has ended, and its sets with it.
 */
#pragma once

#include "layout/arena.h"
#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* NULL if the thread has none in the arena that the process has now. */
struct arena_thread *thread_record_in_arena(const struct runtime_process *process,
                                            const struct runtime_thread *thread)
    RUNTIME_PRIVATE(thread_record_in_arena);
/* The record that the thread has, or else a reused or a new one. NULL if there is no room. */
struct arena_thread *thread_claim_record(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(thread_claim_record);
/* Always a new one. NULL if there is no room. */
struct arena_thread *thread_add_record(struct runtime_process *process, struct runtime_thread *thread)
    RUNTIME_PRIVATE(thread_add_record);

/* Adds the time since the last call to the slot that was in use, and goes on in `slot`, or with 0 in none. */
void thread_spend_time_in(struct runtime_thread *thread, uint32_t slot, uint64_t now)
    RUNTIME_PRIVATE(thread_spend_time_in);

/* Such a child uses its parent thread's state, but has a counter base, an ID and a list of threads of its
 * own. So it must neither join the arena nor leave it. This may make a system call. */
bool thread_is_vfork_child(const struct runtime_process *process) RUNTIME_PRIVATE(thread_is_vfork_child);
