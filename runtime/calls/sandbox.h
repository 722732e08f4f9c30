/*
 * Gets the process ready before the program restricts itself.
 *
 * A seccomp filter may kill the process for any system call, and counting needs some. So before a filter that
 * forbids those, even a dormant process makes its arena and maps a reserve, in case a collector attaches
 * later. It then sets `makes_no_calls`, after which the runtime makes no system call at all.
 *
 * A program may also forbid itself the cycle counter. Nothing can be counted after that.
 */
#pragma once

#include "layout/symbols.h"
#include "state/process.h"
#include "system/linkage.h"

/* Takes EVENT_FILTERS_CALLS or EVENT_FORBIDS_CYCLE_COUNTER. */
void sandbox_enter(struct runtime_process *process, enum runtime_event event) RUNTIME_PRIVATE(sandbox_enter);
/* Takes any system call that is about to be made, with its first three arguments, and calls sandbox_enter()
 * if that is needed. */
void sandbox_before_call(long number, const long *arguments) RUNTIME_PRIVATE(sandbox_before_call);
