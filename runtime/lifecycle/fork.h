/*
 * Separates a forked child from its parent's arena.
 *
 * The arena is shared memory, so a child that went on in a twin would add to its parent's counts. The child
 * finds `unforked` wiped at its first runtime call, which a fork handler or an event from the pass brings
 * about. It then unmaps the arena, and later arms itself with a new one like any other process.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Call this when `unforked` is wiped. Returns false if the child cannot leave the arena yet, because the fork
 * came in a signal handler that had interrupted the runtime. */
bool fork_notice(struct runtime_process *process) RUNTIME_PRIVATE(fork_notice);
