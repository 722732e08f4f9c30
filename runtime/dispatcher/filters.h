/* Decides whether a process can still be counted once a system call has restricted its later ones. */
#pragma once

#include "dispatcher/state.h"

/* True if the call might make the kernel refuse what the dispatcher does, or treat a twin differently. */
bool filters_forbid_counting(long number, const struct machine_state *state);
