/* The runtime's side of layout/transfers.h. */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* With the lock held, whenever the collector has looked at the modules. */
void transfers_tag_modules(const struct runtime_process *process) RUNTIME_PRIVATE(transfers_tag_modules);
/* Behind SYMBOL_TRANSFER and SYMBOL_RETURN. */
bool transfers_add(uint64_t target, uint64_t key, uintptr_t site) RUNTIME_PRIVATE(transfers_add);
