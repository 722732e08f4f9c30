/* Arms the process for a request, which the first thread to see the request does for all. It makes the arena
 * if there is none, gives every module counters in it, and waits until the collector has seen them. */
#pragma once

#include "layout/control.h"
#include "state/process.h"
#include "system/linkage.h"

/* Arms the process unless that has been tried for this session. Returns whether it can count. */
bool process_arm(struct runtime_process *process, uint32_t session) RUNTIME_PRIVATE(process_arm);

/* ---- With the lock held ---- */

/* Makes the arena if there is none, and admits the modules. It needs no request. */
enum control_failure process_prepare(struct runtime_process *process) RUNTIME_PRIVATE(process_prepare);
/* Gives counters to the modules that have none yet, and sends their files to a launching collector. */
void process_admit_modules(struct runtime_process *process) RUNTIME_PRIVATE(process_admit_modules);
/* Waits until the collector has seen the last change to the modules. Returns whether it has. */
bool process_await_collector(const struct runtime_process *process) RUNTIME_PRIVATE(process_await_collector);
/* Drops the arena, which no thread may be using any more. */
void process_disarm(struct runtime_process *process) RUNTIME_PRIVATE(process_disarm);
