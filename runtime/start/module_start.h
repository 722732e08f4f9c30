/* What the constructor and the destructor of every annotated module do, in an executable or a library. */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Adds this module to the process. The first module also looks for a collector. `read_exec_mark` returns the
 * soft limit on file locks (layout/control.h), by whatever system calls are safe for that kind of module. */
void module_start(struct runtime_process *process, char **environment, uint64_t (*read_exec_mark)(void))
    RUNTIME_PRIVATE(module_start);
void module_stop(void) RUNTIME_PRIVATE(module_stop);
