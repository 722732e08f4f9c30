/*
 * The few moments at which a process waits for its collector, because it would otherwise lose counts or take
 * too much memory. Every wait has a time limit, and ends early if the collector stops listening.
 *
 * Each polls a word that the collector writes last, and then reads what the collector wrote before it. The
 * loads are only volatile, which relies on x86 to keep them in order.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* As a program starts: if it has the exec mark (layout/control.h), waits for a request or a refusal. */
void collector_await_request(const struct runtime_process *process, uint64_t exec_mark)
    RUNTIME_PRIVATE(collector_await_request);

/* With the lock held. Waits until the collector has seen arena_header.changes, and returns whether it has. */
bool collector_await_acknowledgement(const struct runtime_process *process)
    RUNTIME_PRIVATE(collector_await_acknowledgement);
/* With the lock held. Asks for more memory: see struct arena_allowance. */
void collector_await_allowance(struct runtime_process *process) RUNTIME_PRIVATE(collector_await_allowance);

/* With the lock held, in a process that does not see filters. Has the collector count those that it has
 * now. */
void collector_watch_filters(struct runtime_process *process) RUNTIME_PRIVATE(collector_watch_filters);
/* Has the collector count the filters again, and returns whether it did and found no new one. It needs no
 * lock, and makes no system call unless many other threads are waiting too. */
bool collector_confirms_filters(struct runtime_process *process) RUNTIME_PRIVATE(collector_confirms_filters);

/* Waits until an attached collector has seen that the process cannot count, and has withdrawn the request. */
void collector_await_dismissal(const struct runtime_process *process, uint32_t session)
    RUNTIME_PRIVATE(collector_await_dismissal);
/* Waits until a collector that has withdrawn its request has also stopped writing to the gates. */
void collector_await_departure(const struct runtime_process *process)
    RUNTIME_PRIVATE(collector_await_departure);

/* For a full ring; only a launched process waits. Returns whether the collector has moved its `position` on
 * from `read`. `stalled` remembers a wait that came to nothing, so that there is no other at that
 * position. */
bool collector_await_reading(const struct runtime_process *process, const volatile __u64 *position,
                             uint64_t read, __u64 *stalled) RUNTIME_PRIVATE(collector_await_reading);
