/*
 * Shows signal handlers the state that the program would have had without its twins, and runs them
 * translated.
 *
 * The kernel is given one handler for all signals, with all of them blocked. It copies the frame aside. If
 * the thread was in the dispatcher, that work is finished first. If it was in a twin's own code, that is
 * followed to the next instruction of the program's. Then the frame is made anew, with the program's address
 * and registers.
 *
 * A handler may never return, or return to another place. So for the counts, the thread leaves its function
 * by a crossing (userspace/translate/twin.h) when a signal comes, and enters by one when a handler returns.
 */
#pragma once

#include "dispatcher/state.h"

/* Behind machine_signal_entry. */
_Noreturn void signals_take(int number, struct signal_frame *frame);
/* For a thread that `has_signal`. It may have to go through the dispatcher once more first, and then still
 * has. */
void signals_deliver(struct translated_thread *thread);

/* Serves rt_sigreturn(). */
void signals_return(struct translated_thread *thread, uintptr_t address);
