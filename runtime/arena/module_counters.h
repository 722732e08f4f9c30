/* Gives each module a place for its counters, the same in every set, and an entry in the arena's table of
 * modules. A module keeps its place from one arena to the next, since a twin may hold the address of a
 * counter. */
#pragma once

#include "layout/arena.h"
#include "state/module.h"
#include "state/process.h"
#include "system/linkage.h"

/* With the lock held. Afterwards the module's twins may run. False if there is no room. */
bool module_counters_admit(struct runtime_process *process, struct runtime_module *module)
    RUNTIME_PRIVATE(module_counters_admit);
/* With the lock held. Writes the entry of a module that has a place. */
void module_counters_list(struct arena *arena, const struct runtime_module *module)
    RUNTIME_PRIVATE(module_counters_list);
