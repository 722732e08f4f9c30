#pragma once

#include "collect/proc.h"

/* Whether every thread is known to survive the system calls that the runtime makes when it is armed. */
bool seccomp_allows_arming(const struct proc *proc, GError **error);
