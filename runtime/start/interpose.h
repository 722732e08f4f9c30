/*
 * Lets the runtime see every seccomp filter before it is installed (calls/sandbox.h).
 *
 * The pass reports the filters of annotated code, but plain code such as libseccomp installs them too. So an
 * annotated executable defines syscall() and prctl(), the two functions that can do it, for the whole
 * process. Its definitions (interpose.S) show each call to the runtime, and then jump to the C library's.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Sets `sees_filters` if the executable's definitions are the ones in use. */
void interpose_start(struct runtime_process *process) RUNTIME_PRIVATE(interpose_start);

/* Where those definitions jump to. */
extern void *next_syscall RUNTIME_PRIVATE(next_syscall);
extern void *next_prctl RUNTIME_PRIVATE(next_prctl);
