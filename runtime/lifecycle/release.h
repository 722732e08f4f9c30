/*
 * Gives the arena's memory and addresses back after a recording.
 *
 * A twin writes to wherever its thread's counter base leads, so nothing may be unmapped while any thread's
 * base leads into the arena. Threads that counted note in their records when they have left. But a thread
 * also inherits the base from its starter, and may then take over a fiber that is in a twin, without ever
 * having called the runtime. So the last thread to leave also lists the threads in /proc, and makes sure that
 * each one without a record is older than the arena.
 */
#pragma once

#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* For a thread that follows no request, and whose base no longer selects a slot. It notes that the thread has
 * left, and drops the arena if all have. */
void release_leave_arena(struct runtime_process *process, struct runtime_thread *thread, uint64_t gate)
    RUNTIME_PRIVATE(release_leave_arena);
