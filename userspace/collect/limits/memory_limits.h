/* How much more memory the kernel will let a process have. */
#pragma once

#include "collect/system/proc.h"

/* Bytes until the machine, or a cgroup above the process, is full. The page cache counts as free. */
uint64_t memory_free_for(const struct proc *proc);
/* For any one process. */
uint64_t memory_max_mappings(void);
