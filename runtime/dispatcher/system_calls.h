/* The system calls that the dispatcher must know of. Twins make all others themselves. */
#pragma once

#include "dispatcher/state.h"

void system_calls_watch(void);
/*
 * The thread is at the call in its twin, and `address` is that of the program's own. Afterwards it is either
 * still there, for the twin to make the call, or past it.
 */
void system_calls_serve(struct translated_thread *thread, uintptr_t address);
