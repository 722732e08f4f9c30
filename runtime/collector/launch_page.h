/*
 * How a process under `record -- COMMAND` finds its collector.
 *
 * LAUNCH_VARIABLE (layout/control.h) leads to the launch page, a memfd that holds the request and a raised
 * gate. The process may be any descendant of the command, in another namespace or a sandbox, or may have
 * outlived the collector. So each step can fail, and the process then runs uncounted.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Sets the process's `launch_page` and `request`, if the environment names a collector that is recording. */
void launch_find(struct runtime_process *process, char **environment) RUNTIME_PRIVATE(launch_find);
/* Maps the launch page over this module's gate. */
void launch_join_gate(struct runtime_process *process) RUNTIME_PRIVATE(launch_join_gate);
