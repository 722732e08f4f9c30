/*
 * Whether a process would survive the system calls that its runtime makes when armed; see layout/seccomp.h.
 */
#pragma once

#include "base/error.h"

/*
 * Takes the result of process_watch_read_filters(), and fails if the process might not survive. `keeps_arena`
 * is set if it can count, but may not make the calls that give the arena back afterwards.
 */
bool seccomp_check(const GPtrArray *filters, bool *keeps_arena, GError **error);
