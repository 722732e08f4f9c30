/*
 * Puts the dispatcher's signal handler in the place of the program's, and hides that from the program.
 *
 * Signals that dump core are caught too, even without a handler, so that the dump has the program's address.
 */
#pragma once

#include "dispatcher/state.h"

static inline bool is_handler(uintptr_t handler)
{
    return handler != (uintptr_t)SIG_DFL && handler != (uintptr_t)SIG_IGN;
}

void actions_start(struct signal_actions *actions);
/* Serves rt_sigaction(). False if the thread is to escape instead, and make the call afterwards. */
bool actions_set(struct translated_thread *thread);

/* Call these with the lock held, unless no other thread has these actions. */
void actions_catch(struct signal_actions *actions, int number);
/* Gives the kernel the program's own actions for a set of signals. */
void actions_restore(struct signal_actions *actions, uint64_t signals);
