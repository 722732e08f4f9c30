/* The markers of a thread that is recording, in the case that nearly all of them are: nothing has changed
 * since its last full runtime call, the region has been entered from this context before, and it is the
 * innermost. That saves over a third of the instructions of a full call. In any other case these change
 * nothing, and pass the marker on to marker.h. */
#pragma once

#include "system/linkage.h"

#include <stdbool.h>
#include <stdint.h>

/* Behind SYMBOL_BEGIN, SYMBOL_BEGIN_NAMED and SYMBOL_END. `address` is where the marker returns to. */
bool marker_fast_begin(uint64_t region, uintptr_t frame, uintptr_t address)
    RUNTIME_PRIVATE(marker_fast_begin);
bool marker_fast_begin_named(const char *name, uintptr_t frame, uintptr_t address)
    RUNTIME_PRIVATE(marker_fast_begin_named);
bool marker_fast_end(uint64_t region, uintptr_t frame) RUNTIME_PRIVATE(marker_fast_end);
