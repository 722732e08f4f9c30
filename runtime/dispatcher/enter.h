/* Sends a thread to the twin of an address. */
#pragma once

#include "dispatcher/state.h"

/* Sets the thread's program counter. If there can be no twin, the thread escapes instead. */
void enter_twin(struct translated_thread *thread, uintptr_t address, enum twin_entry_kind kind);
