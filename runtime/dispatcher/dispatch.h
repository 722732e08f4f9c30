/* Where a thread comes whenever its twin does not know how to go on. */
#pragma once

#include "dispatcher/state.h"

/* Acts on the context's `reason`, and leaves in it the state with which the thread is to go on. */
void dispatch(struct translated_thread *thread);
