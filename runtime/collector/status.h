/*
 * Whether a collector is there, and what it asks for.
 *
 * The collector writes a request and then a new epoch into each gate (layout/control.h). Threads read the
 * gate and then the request with volatile loads, which relies on x86 to keep loads in order.
 *
 * A collector may be stopped or killed at any time. The kernel lowers the gates' semaphores when it ends, and
 * its heartbeat expires when it is stopped.
 */
#pragma once

#include "arch/arch.h"
#include "state/module.h"
#include "state/process.h"
#include "system/linkage.h"

/* A deadline that is further ahead than this was set before a reboot, or is made up. */
#define LONGEST_HEARTBEAT_CYCLES (1UL << 36)

/* Takes a value of the cycle counter. One in the past wraps round to a great distance. */
static inline bool deadline_is_ahead(uint64_t time)
{
    return time - arch_cycles() < LONGEST_HEARTBEAT_CYCLES;
}

/* The session that a thread is to follow, given this module's gate, or 0 if it is not to count. */
uint32_t collector_session(struct runtime_process *process, uint64_t gate) RUNTIME_PRIVATE(collector_session);
/* Whether an attached collector, as opposed to one that launched the process, has a request in force. */
bool collector_is_attached(const struct runtime_process *process) RUNTIME_PRIVATE(collector_is_attached);
/* Whether the process is armed, and its collector of either kind is still there. */
bool collector_is_recording(const struct runtime_process *process) RUNTIME_PRIVATE(collector_is_recording);
/* Whether a collector can be expected to answer, so that a wait for it is worth while. */
bool collector_is_listening(const struct runtime_process *process) RUNTIME_PRIVATE(collector_is_listening);
/* With the lock held. Whether the request that the arena was used for is over for good. */
bool collector_has_ended(const struct runtime_process *process) RUNTIME_PRIVATE(collector_has_ended);
/* A module whose gate is raised, which in an attach means that its entry probe has a uprobe. Or NULL. */
const struct runtime_module *collector_probed_module(const struct runtime_process *process)
    RUNTIME_PRIVATE(collector_probed_module);
