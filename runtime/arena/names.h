/* The names of regions that are named at run time. No note holds those, so the collector reads them from the
 * arena. Threads add them without the lock. */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

#include <stdint.h>

/* The region that a name stands for. The name may be NULL. */
uint64_t names_hash(const char *name) RUNTIME_PRIVATE(names_hash);
/* Stores the name if it is new. Returns its region, or that of REGION_TOO_MANY_NAMES if there is no room. */
uint64_t names_add(struct runtime_process *process, const char *name) RUNTIME_PRIVATE(names_add);
