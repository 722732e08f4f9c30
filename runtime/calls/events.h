/* The things that a program does which the runtime must know of, such as starting a thread or installing a
 * seccomp filter. The pass puts a call of SYMBOL_EVENT beside each: see enum runtime_event in
 * layout/symbols.h. */
#pragma once

#include "arch/arch.h"
#include "layout/symbols.h"
#include "system/linkage.h"

/* The parameters are those that every entry point passes. */
bool events_handle(enum runtime_event event, uintptr_t unused, uintptr_t return_address,
                   struct saved_registers *registers) RUNTIME_PRIVATE(events_handle);
