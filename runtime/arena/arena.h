/*
 * Makes the arena, finds addresses for it, and unmaps it. All of these need the lock.
 *
 * The arena spans many gigabytes of addresses, of which only the start of each part is mapped here. slots.h
 * grows those mappings later, and nothing reserves the addresses in between. So the arena is put far from the
 * process's other mappings, where nothing else is likely to go.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* Returns the memfd's descriptor, which the caller closes, or -1. */
long arena_create(struct runtime_process *process) RUNTIME_PRIVATE(arena_create);
/* Leaves the header's page mapped. */
void arena_unmap(struct runtime_process *process) RUNTIME_PRIVATE(arena_unmap);
/* Unmaps the arena, and puts a private page in the place of its header. */
void arena_drop(struct runtime_process *process) RUNTIME_PRIVATE(arena_drop);
