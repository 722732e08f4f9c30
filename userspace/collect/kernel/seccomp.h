/* Whether a process survives the system calls that the runtime makes for a recording; see layout/seccomp.h.
 */
#pragma once

#include "base/error.h"

/* Fails if it may not. `keeps_arena` is set if it can count, but not give the arena back. */
bool seccomp_check(const GPtrArray *filters, bool *keeps_arena, GError **error);
