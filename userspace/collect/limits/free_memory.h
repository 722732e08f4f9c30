/* How much more memory the kernel will let a process have. */
#pragma once

#include "collect/system/proc.h"

/*
 * The bytes that are left until the machine is full, or the process's cgroup, or one above that. The page
 * cache counts as free.
 */
uint64_t memory_free_for(const struct proc *proc);
/* How many mappings the kernel lets one process have. */
uint64_t memory_max_mappings(void);
