#pragma once

#include "base/error.h"
#include "maps.h"

/* Whether a process is known to survive the system calls that the runtime makes when it is armed. */
bool seccomp_allows_arming(const __u64 doubtful_calls[SECCOMP_BITMAP_WORDS], GError **error);
