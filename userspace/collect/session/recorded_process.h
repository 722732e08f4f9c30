/*
 * The list of the processes that a session records.
 *
 * A process is added once it is asked to count. It has *ended* when it has exited or started another program.
 * It is *retired*, ended or not, when nothing more will be learnt about it. Its state then goes to the store,
 * which takes a last snapshot and closes its arena.
 */
#pragma once

#include "collect/session/session_state.h"

/* Takes over `proc`, which may be NULL, and `arena`, which may be -1. The session owns the result. */
struct recorded_process *recorded_process_new(struct session *session, pid_t pid, struct proc *proc,
                                              int arena);
/* Notes that the process has just exited, or started another program. It may be called again. */
void recorded_process_end(struct session *session, struct recorded_process *recorded);
/* Frees `recorded`, and leaves its state for the next round. */
void recorded_process_retire(struct session *session, struct recorded_process *recorded);
void recorded_process_retire_all(struct session *session);

/* Looks for threads that have come or gone and for execs, since nothing announces those. */
void recorded_process_poll_all(struct session *session);
/* With --trace, tells the thread that drains the rings of the process's arena and modules. */
void recorded_process_tell_trace_queue(struct session *session, const struct recorded_process *recorded);
