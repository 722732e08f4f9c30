/*
 * The process's table of inheritances, which inheritance.h explains. Threads use it without the lock.
 *
 * An inheritance is named by a number from 1 to INHERITANCE_NUMBERS - 1, small enough to pass as a counter
 * base. 0 means none. Its entry is that number modulo the table's size. Threads may hold a number long after
 * it has closed, so each use of an entry gets the next of the entry's 64 numbers.
 */
#pragma once

#include "layout/symbols.h"
#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

#define INHERITANCE_NUMBER_BITS (INHERITANCE_NUMBERS - 1U)

/* Returns its number, or 0 if the table is full. */
uint32_t inheritance_open(struct runtime_process *process, uint32_t parent, uint64_t region)
    RUNTIME_PRIVATE(inheritance_open);
/* Also makes the counting threads that have inherited it call the runtime at their next check. `thread` is
 * the caller. */
void inheritance_close(struct runtime_process *process, const struct runtime_thread *thread, uint32_t number)
    RUNTIME_PRIVATE(inheritance_close);
/* The first that is open among an inheritance and its ancestors, or 0. `known_at` is the process's
 * `inheritances_closed` when the number was last known to be right. */
uint32_t inheritance_innermost_open(struct runtime_process *process, uint32_t number, uint64_t known_at)
    RUNTIME_PRIVATE(inheritance_innermost_open);
/* The regions of those that are open among an inheritance and its ancestors. */
uint32_t inheritance_chain(struct runtime_process *process, uint32_t number)
    RUNTIME_PRIVATE(inheritance_chain);
