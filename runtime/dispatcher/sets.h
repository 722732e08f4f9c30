/*
 * Lets the runtime (calls/runtime_call.h) choose the set that a translated thread counts in.
 *
 * The dispatcher has a copy of the runtime linked in, so regions, inheritance, samples and the arena work as
 * they do for annotated code. That copy has thread-local variables, and the thread pointer is the program's.
 * So each call of it stands between sets_enter_runtime() and sets_leave_runtime(), which swap the thread
 * pointer.
 *
 * A twin counts wherever the counter base leads, and cannot be told to stop. So the runtime sets only a
 * variable, and a thread that is not to count gets a spare slot, which is no set, and which the collector
 * does not read.
 */
#pragma once

#include "dispatcher/state.h"

/* Returns the program's thread pointer, for sets_leave_runtime(). */
uintptr_t sets_enter_runtime(struct translated_thread *thread);
/* Sets the counter base. False if the thread can no longer count. */
bool sets_leave_runtime(struct translated_thread *thread, uintptr_t thread_pointer);

/* Both of the above, with a call that only catches up in between. */
bool sets_catch_up(struct translated_thread *thread);
/* Whether another thread has asked for that. */
bool sets_are_stale(const struct translated_thread *thread);
/* Passes a marker or an event on to the runtime. `address` is where it returns to. */
bool sets_serve_hook(struct translated_thread *thread, int hook, uintptr_t address);
/* Gives a new thread the regions that its starter has open. */
void sets_hand_down(struct translated_thread *starter, struct translated_thread *child);
