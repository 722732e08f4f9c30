/*
 * Fetches threads out of their twins, wherever they are.
 *
 * A thread that sleeps in a system call, or computes without calls, does not come to the dispatcher by
 * itself. So it is sent a *recall*: the signal that glibc uses for setuid(), which programs neither block nor
 * wait for. The program must never get a recall, so none may be left pending when a thread escapes or starts
 * a program.
 */
#pragma once

#include "dispatcher/state.h"

/* From now on the calling thread can be recalled. It must then check whether an escape is due. */
void recall_allow(struct translated_thread *thread);
/* Ends that, and takes a recall that is on its way. */
void recall_forbid(struct translated_thread *thread);

/* Recalls all threads that share this one's handlers. */
void recall_others(struct translated_thread *thread);
/* For threads that have kept the signal blocked. */
void recall_withdraw(struct translated_thread *thread);

bool is_recall(const siginfo_t *info);
